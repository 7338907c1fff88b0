"""Loads conversations from OpenCode's database, or from an export."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from compact.assistants.databases import has_table, snapshot, text_in
from compact.assistants.jsonl import decoded
from compact.assistants.opencode.records import Conversation, Entry, Export, Info, Part, Revert, SessionInfo, Times
from compact.errors import CompactError

MAX_EXPORT_BYTES = 2**30
_TABLES = ("session", "message", "part")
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
    messages = [entry for message in export.messages if (entry := decoded(message, _ENTRY))]
    return Conversation(export.info, messages, skipped_messages=len(export.messages) - len(messages))


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.skipped_rows = 0

    def changed_since(self, milliseconds: float) -> dict[str, float]:
        """The sessions that were written to after then, each with the time of its last write."""
        if not all(has_table(self._database, table) for table in _TABLES):
            return {}
        rows = self._database.execute(
            "SELECT id, max(time_updated) FROM (SELECT id, time_updated FROM session WHERE time_updated > :since "
            "UNION ALL SELECT session_id, time_updated FROM message WHERE time_updated > :since) GROUP BY id",
            {"since": milliseconds},
        )
        return {text_in(row[0]): Times(updated=row[1]).updated for row in rows}

    def conversation(self, session_id: str, since_milliseconds: float = -1) -> Conversation | None:
        """With the messages that were written to after then."""
        found = self._database.execute("SELECT * FROM session WHERE id = ?", (session_id,)).fetchone()
        if found is None:
            return None
        row = dict(found)
        times = Times(row.get("time_created") or 0, row["time_updated"] or 0)
        revert = decoded(str(row["revert"]).encode(), _REVERT) if row.get("revert") else None
        parent_id, directory, title, version = (text_in(row.get(name)) for name in _SESSION_TEXTS)
        info = SessionInfo(session_id, parent_id, directory, title, version, times, revert)
        return Conversation(info, list(self._messages(session_id, since_milliseconds)))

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
