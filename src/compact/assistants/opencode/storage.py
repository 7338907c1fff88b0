"""Loads conversations from OpenCode's database, or from an export."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeVar

import msgspec

from compact.assistants.databases import has_table, snapshot, text_in
from compact.assistants.jsonl import decoded
from compact.assistants.opencode import version2
from compact.assistants.opencode.records import Conversation, Entry, Export, Info, Part, Revert, SessionInfo, Times
from compact.errors import CompactError

MAX_EXPORT_BYTES = 2**30
_VERSIONS = (("session", "message"), ("session_v2", "session_message"))
"""The tables of sessions and of messages. Version 2 copies those of version 1, and leaves them in place."""
_TABLES = ("part", "session_part", *chain(*_VERSIONS))
_EXPORT, _INFO = msgspec.json.Decoder(Export), msgspec.json.Decoder(Info)
_ENTRY = msgspec.json.Decoder(Entry)
_PART, _REVERT = msgspec.json.Decoder(Part), msgspec.json.Decoder(Revert)
_SESSION_TEXTS = ("parent_id", "directory", "title", "version")

T = TypeVar("T")


def load_export(path: Path) -> Conversation | None:
    """None if it is damaged, or still being written."""
    if path.stat().st_size > MAX_EXPORT_BYTES:
        raise CompactError(f"{path} is over the limit of {MAX_EXPORT_BYTES >> 20} MB for an export.")
    data = path.read_bytes()
    # Some versions print a line of progress before the JSON.
    if not (export := decoded(data[data.find(b"{") :], _EXPORT)):
        return None
    messages = [entry for message in export.messages if (entry := _exported(message))]
    export.info.directory = export.info.directory or text_in((export.info.location or {}).get("directory"))
    return Conversation(export.info, messages, skipped_messages=len(export.messages) - len(messages))


def _exported(data: msgspec.Raw) -> Entry | None:
    if entry := decoded(data, _ENTRY):
        return entry
    message = decoded(data, version2.MESSAGE)
    return version2.entry_of(message) if message and message.type else None


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._tables = {table for table in _TABLES if has_table(database, table)}
        self._versions = [tables for tables in _VERSIONS if self._tables.issuperset(tables)]
        self.skipped_rows = 0

    def changed_since(self, milliseconds: float) -> dict[str, float]:
        """The sessions that were written to after then, each with the time of its last write."""
        written = " UNION ALL ".join(
            f"SELECT {column} AS id, time_updated FROM {table} WHERE time_updated > :since"
            for tables in self._versions
            for column, table in zip(("id", "session_id"), tables, strict=True)
        )
        query = f"SELECT id, max(time_updated) FROM ({written}) GROUP BY id"
        rows = self._database.execute(query, {"since": milliseconds}) if written else ()
        return {text_in(row[0]): Times(updated=row[1]).updated for row in rows}

    def conversations(self, session_id: str, since_milliseconds: float = -1) -> list[Conversation]:
        """The session as each version has it, the one last used last, with the messages written to after then."""
        conversations = []
        for tables in self._versions:
            read = self._messages if tables == _VERSIONS[0] else self._messages_of_version2
            for row in map(dict, self._database.execute(f"SELECT * FROM {tables[0]} WHERE id = ?", (session_id,))):
                times = Times(row.get("time_created") or 0, row["time_updated"] or 0)
                revert = decoded(str(row["revert"]).encode(), _REVERT) if row.get("revert") else None
                parent_id, directory, title, version = (text_in(row.get(name)) for name in _SESSION_TEXTS)
                info = SessionInfo(session_id, parent_id, directory, title, version, times, revert)
                conversations.append(Conversation(info, list(read(session_id, since_milliseconds))))
        return sorted(conversations, key=lambda conversation: conversation.info.time.updated)

    def _messages_of_version2(self, session_id: str, since_milliseconds: float) -> Iterator[Entry]:
        is_migrated = "id IN (SELECT id FROM message WHERE session_id = :id)" if "message" in self._tables else "0"
        rows = self._database.execute(
            f"SELECT id, type, CAST(data AS BLOB), {is_migrated} FROM session_message "
            "WHERE session_id = :id AND time_updated > :since ORDER BY seq",
            {"id": session_id, "since": since_milliseconds},
        )
        for message_id, kind, data, migrated in rows:
            if message := self._decode_row(data, version2.MESSAGE):
                message.id, message.type = text_in(message_id), text_in(kind)
                if "session_part" in self._tables:
                    query = "SELECT CAST(data AS BLOB) FROM session_part WHERE message_id = ? ORDER BY ordinal"
                    found = self._database.execute(query, (message_id,))
                    parts = (self._decode_row(row[0], version2.CONTENT) for row in found)
                    message.content = [part for part in parts if part] or message.content
                entry = version2.entry_of(message)
                entry.is_migrated = bool(migrated)
                yield entry

    def _messages(self, session_id: str, since_milliseconds: float) -> Iterator[Entry]:
        rows = self._database.execute(
            "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? AND time_updated > ? "
            "ORDER BY time_created, id",
            (session_id, since_milliseconds),
        )
        for message_id, data in rows:
            if info := self._decode_row(data, _INFO):
                info.id = text_in(message_id)
                query = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
                parts = (self._decode_row(row[0], _PART) for row in self._database.execute(query, (message_id,)))
                yield Entry(info, [part for part in parts if part])

    def _decode_row(self, data: bytes | None, decoder: msgspec.json.Decoder[T]) -> T | None:
        value = decoded(data or b"", decoder)
        self.skipped_rows += value is None
        return value


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    with snapshot(path, _TABLES) as database:
        yield Store(database)
