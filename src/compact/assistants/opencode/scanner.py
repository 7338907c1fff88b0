"""The quick pass over OpenCode's database or an export: sessions, calls and compactions."""

import time
from pathlib import Path

import msgspec
from msgspec import Struct

from compact.assistants.base import Cursor, Scan
from compact.assistants.history_builder import provider_named
from compact.assistants.opencode.records import Conversation
from compact.assistants.opencode.storage import load_export, open_store
from compact.history.sessions import Call, NativeCompaction, Session, title_from
from compact.history.usage import Usage

_COMMIT_DELAY_MILLISECONDS = 10_000
"""A row gets its time before it is committed, so a later pass may still find one that is this old."""


class _Memory(Struct, array_like=True):
    inode: int = 0
    settled_milliseconds: float = -1
    recent: dict[str, float] = {}
    """The sessions written to since then, each with the last write that was read."""


def scan_database(path: Path, cursor: Cursor) -> Scan:
    memory = msgspec.msgpack.decode(cursor.state, type=_Memory) if cursor.state else _Memory()
    if memory.inode != (inode := path.stat().st_ino):
        memory = _Memory(inode)
    since, now = memory.settled_milliseconds, time.time() * 1000
    scan = Scan(cursor, from_start=since < 0)
    with open_store(path) as store:
        changed = store.changed_since(since)
        for session_id, written in changed.items():
            is_new = written != memory.recent.get(session_id)
            for conversation in store.conversations(session_id, since) if is_new else ():
                _take(scan, conversation, path)
        scan.skipped_lines = store.skipped_rows
    settled = max(since, min(max(changed.values(), default=since), now - _COMMIT_DELAY_MILLISECONDS))
    recent = {session_id: written for session_id, written in changed.items() if written > settled}
    scan.cursor = Cursor(state=msgspec.msgpack.encode(_Memory(inode, settled, recent)))
    return scan


def scan_export(path: Path, cursor: Cursor) -> Scan:
    status = path.stat()
    scan = Scan(Cursor(status.st_size, str(status.st_mtime_ns)))
    if scan.cursor != cursor:
        scan.from_start = True
        if conversation := load_export(path):
            _take(scan, conversation, path)
            scan.skipped_lines = conversation.skipped_messages
        else:
            scan.skipped_lines = 1
    return scan


def _take(scan: Scan, conversation: Conversation, path: Path) -> None:
    session = conversation.info
    active_milliseconds = session.time.updated
    for message in (message for message in conversation.messages if not message.is_migrated):
        info, started = message.info, message.info.time.created
        active_milliseconds = max(active_milliseconds, info.time.completed or started)
        # A fork copies messages under new ids but with their old times, and the provider's id is not stored.
        key, is_copy = f"opencode:{started:.0f}:{info.model_id}", started < session.time.created
        at, provider = (info.time.completed or started) / 1000, provider_named(info.provider_id)
        unreported = [Usage()] if info.finish and not info.error else []
        for number, usage in enumerate(message.usages or unreported):
            call_key = f"{key}:{number}:{usage.prompt_tokens}:{usage.output_tokens}"
            scan.calls.append(Call(call_key, session.id, started / 1000, info.model_id, usage, provider, is_copy))
        if message.is_summary and not is_copy:
            scan.compactions.append(NativeCompaction(key, session.id, at))
    scan.sessions.append(
        Session(
            "opencode",
            session.id,
            str(path),
            session.parent_id or "",
            session.directory or "",
            title_from(session.title or ""),
            version=session.version or "",
            active_at=active_milliseconds / 1000,
        )
    )
