"""The quick pass over Hermes's state database.

Hermes keeps running totals and a count of calls, not the usage of each call. What the totals gained since the last
pass is shared evenly among the calls made meanwhile: sums are exact, and so is a call that was the only new one.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from compact.assistants.base import Cursor, Scan
from compact.assistants.databases import has_table, text_in
from compact.assistants.hermes.reader import step_times
from compact.assistants.hermes.rows import (
    MERGED_START,
    SUMMARY_STARTS,
    Row,
    SessionRows,
    open_state,
    rows_of,
    split_summary,
    text_and_images,
)
from compact.assistants.hermes.speech import SPEECH
from compact.assistants.history_builder import provider_named
from compact.history.refs import digest
from compact.history.sessions import Call, NativeCompaction, Session, known_time, title_from
from compact.history.usage import MAX_TOKENS, Usage

_TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_ROW_DELAY_SECONDS = 5
"""A call is counted a moment before its message is stored."""
_MAX_CALLS = 1_000_000
"""In one session. A larger count is damage."""


class _Counted(Struct, array_like=True):
    calls: int = 0
    tokens: tuple[int, ...] = (0, 0, 0, 0)
    at: float = 0


class _Memory(Struct, array_like=True):
    last_message_id: int = 0
    accounts: dict[str, _Counted] = {}


def scan_state(path: Path, cursor: Cursor) -> Scan:
    memory = msgspec.msgpack.decode(cursor.state, type=_Memory) if cursor.state else _Memory()
    scan = Scan(cursor, from_start=not cursor.state)
    with open_state(path) as database:
        if not has_table(database, "messages"):
            return scan
        sessions, active_at = SessionRows(database), defaultdict[str, float](float)
        newest_id = database.execute("SELECT max(id) FROM messages").fetchone()[0] or 0
        since = memory.last_message_id if memory.last_message_id <= newest_id else 0
        query = "SELECT session_id, max(timestamp) FROM messages WHERE id > ? GROUP BY +session_id"
        written_at = {id: known_time(at) for id, at in database.execute(query, (since,)) if id in sessions.rows}
        for session_id, at in written_at.items():
            first_id = sessions.first_ids[session_id]
            active_at[first_id] = max(active_at[first_id], at)
        for account in _accounts(database, sessions, written_at):
            first_id = sessions.first_ids[account["session_id"]]
            # Titles and summaries have prompts of their own, and belong to no step.
            times = list if account.get("task") else partial(step_times, database, sessions.parts_of(first_id))
            for call in _new_calls(account, first_id, memory, times):
                scan.calls.append(call)
                active_at[first_id] = max(active_at[first_id], call.at)
        scan.sessions = [_session(database, sessions, first_id, path, at) for first_id, at in active_at.items()]
        scan.compactions = list(_compactions(database, sessions, since))
    scan.cursor = Cursor(state=msgspec.msgpack.encode(_Memory(newest_id, memory.accounts)))
    return scan


def _accounts(database: sqlite3.Connection, sessions: SessionRows, written_at: dict[str, float]) -> Iterator[Row]:
    """Totals by session, model and task; and what only a session's own row has, as in older versions."""
    by_session = defaultdict[str, list[Row]](list)
    if has_table(database, "session_model_usage"):
        for row in rows_of(database, "SELECT * FROM session_model_usage"):
            by_session[row["session_id"]].append(row)
    for session_id, session in sessions.rows.items():
        main = [account for account in by_session[session_id] if not account.get("task")]
        rest = {
            column: _count(session, column) - sum(_count(account, column) for account in main)
            for column in (*_TOKEN_COLUMNS, "api_call_count")
        }
        times = {
            "first_seen": session["started_at"],
            "last_seen": written_at.get(session_id) or session.get("ended_at"),
        }
        yield from by_session[session_id]
        yield {**session, **rest, **times, "session_id": session_id, "billing_mode": "rest"}


def _new_calls(account: Row, session_id: str, memory: _Memory, times: Callable[[], list[float]]) -> Iterator[Call]:
    names = ("session_id", "model", "billing_provider", "billing_base_url", "billing_mode", "task")
    name = digest(*(str(account.get(column)) for column in names), digits=16)
    before = memory.accounts.get(name, _Counted())
    totals = tuple(max(_count(account, column), old) for column, old in zip(_TOKEN_COLUMNS, before.tokens, strict=True))
    gains = [new - old for new, old in zip(totals, before.tokens, strict=True)]
    count = max(min(_count(account, "api_call_count"), _MAX_CALLS) - before.calls, any(gains))
    if not count:
        return
    start = before.at or account.get("first_seen") or 0
    call_times = _call_times(count, start, max(account.get("last_seen") or 0, start), times())
    memory.accounts[name] = _Counted(before.calls + count, totals, call_times[-1])
    model, provider = account.get("model") or "", provider_named(account.get("billing_provider"))
    for index, at in enumerate(call_times):
        usage = Usage(*((gain + index) // count for gain in gains))
        yield Call(
            f"hermes:{name}:{before.calls + index}",
            session_id,
            at,
            model,
            usage,
            provider,
            aside=bool(account.get("task")),
        )


def _call_times(count: int, start: float, end: float, steps_at: list[float]) -> list[float]:
    """Those of their steps, by which calls are sorted into epochs. Calls without steps are spaced evenly."""
    candidates = [at for at in steps_at if start < at <= end + _ROW_DELAY_SECONDS]
    if len(candidates) >= count:
        return candidates[-count:]
    return [start + (end - start) * (index + 1) / count for index in range(count)]


def _count(row: Row, column: str) -> int:
    value = row.get(column)
    return value if isinstance(value, int) and abs(value) <= MAX_TOKENS else 0


def _session(
    database: sqlite3.Connection, sessions: SessionRows, first_id: str, path: Path, active_at: float
) -> Session:
    row = sessions.rows[first_id]
    query = "SELECT content FROM messages WHERE session_id = ? AND role = 'user' ORDER BY id LIMIT 1"
    said = SPEECH.messages([text_and_images(next(rows_of(database, query, first_id), {}))[0]])
    title = row.get("title") or "".join(message.text for message in said if message.origin != "harness")
    cwd, branch = row.get("cwd") or "", row.get("git_branch") or ""
    parent_id = sessions.parent_of(first_id)
    return Session("hermes", first_id, str(path), parent_id, cwd, title_from(title), branch, active_at=active_at)


def _compactions(database: sqlite3.Connection, sessions: SessionRows, since_id: int) -> Iterator[NativeCompaction]:
    rows = database.execute(
        "SELECT session_id, content, timestamp FROM messages WHERE id > ? AND role != 'tool' "
        "AND (content LIKE ? OR content LIKE ? OR content LIKE ?)",
        (since_id, *(f"{start}%" for start in (*SUMMARY_STARTS, MERGED_START))),
    )
    for session_id, content, at in rows:
        if (first_id := sessions.first_ids.get(session_id)) and (summary := split_summary(text_in(content))[1]):
            yield NativeCompaction(digest(first_id, summary), first_id, known_time(at))
