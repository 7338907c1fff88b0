"""The rows of Hermes's state database. Columns vary between versions, so a missing one reads as empty."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from compact.assistants.databases import snapshot, text_in
from compact.assistants.history_builder import tool_input
from compact.history.pictures import url_of
from compact.history.sessions import known_time
from compact.history.steps import ToolCall

Row = dict[str, Any]

SUMMARY_STARTS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")
MERGED_START = "[PRIOR CONTEXT — for reference only; not a new message]\n"
"""Where roles would not alternate, Hermes puts its summary inside the first message that it keeps."""

_MERGED_SUMMARY = "\n\n[END OF PRIOR CONTEXT — COMPACTION SUMMARY BELOW]\n\n"
_TIMES = ("timestamp", "started_at", "ended_at", "first_seen", "last_seen")
_OWN_SESSIONS = ("_branched_from", "_reset_from")
_JSON_CONTENT = "\0json:"


def open_state(path: Path) -> AbstractContextManager[sqlite3.Connection]:
    return snapshot(path, ("sessions", "messages", "session_model_usage"))


def rows_of(database: sqlite3.Connection, query: str, *values: object) -> Iterator[Row]:
    """SQLite lets any column hold anything, so times are checked and bytes become text."""
    for found in database.execute(query, values):
        row = {name: text_in(cell) if isinstance(cell, bytes) else cell for name, cell in dict(found).items()}
        yield row | {name: known_time(row[name]) for name in _TIMES if name in row}


class SessionRows:
    """Hermes may go on under a new id after a compaction. The whole conversation keeps its first."""

    def __init__(self, database: sqlite3.Connection) -> None:
        rows = rows_of(database, "SELECT * FROM sessions ORDER BY started_at")
        self.rows: dict[str, Row] = {row["id"]: {**row, "system_prompt": None} for row in rows}
        self.first_ids: dict[str, str] = {}
        self._parts: dict[str, list[str]] = {}
        for session_id, row in self.rows.items():
            parent = self.rows.get(row.get("parent_session_id") or "", {})
            continues = parent.get("end_reason") == "compression" and row["started_at"] >= (parent["ended_at"] or 0)
            is_same = continues and not _has_origin(row, "_delegate_from", *_OWN_SESSIONS)
            self.first_ids[session_id] = self.first_ids.get(parent["id"], session_id) if is_same else session_id
            self._parts.setdefault(self.first_ids[session_id], []).append(session_id)

    def parts_of(self, first_id: str) -> list[str]:
        return self._parts.get(first_id, [first_id])

    def parent_of(self, first_id: str) -> str:
        """The session that delegated this one. A branch, and what follows a reset, is a session of its own."""
        row = self.rows[first_id]
        return "" if _has_origin(row, *_OWN_SESSIONS) else self.first_ids.get(row.get("parent_session_id") or "", "")


def _has_origin(row: Row, *markers: str) -> bool:
    """A continuation inherits its parent's markers, so only one that names the parent counts."""
    settings = parsed(row.get("model_config"))
    return isinstance(settings, dict) and row.get("parent_session_id") in filter(None, map(settings.get, markers))


def parsed(text: Any) -> Any:
    """The value that JSON text holds, or None."""
    try:
        return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return None


def content_of(row: Row) -> Any:
    """Text, or a list of parts."""
    content = row.get("content")
    is_json = isinstance(content, str) and content.startswith(_JSON_CONTENT)
    return parsed(str(content).removeprefix(_JSON_CONTENT)) if is_json else content


def text_and_images(row: Row) -> tuple[str, tuple[str, ...]]:
    content = content_of(row)
    if not isinstance(content, list):
        return str(content or ""), ()
    parts = [part for part in content if isinstance(part, dict)]
    texts = (str(part["text"]) for part in parts if part.get("text"))
    return "\n".join(texts), tuple(url_of(part) for part in parts if "image" in str(part.get("type")))


def split_summary(text: str) -> tuple[str, str]:
    """A message's own text, and the summary that Hermes wrote into it or in its place."""
    if text.startswith(MERGED_START):
        own, _, summary = text.removeprefix(MERGED_START).rpartition(_MERGED_SUMMARY)
        return own, summary
    return ("", text) if text.startswith(SUMMARY_STARTS) else (text, "")


def calls_of(row: Row) -> tuple[ToolCall, ...]:
    calls = parsed(row.get("tool_calls"))
    return tuple(_call(call) for call in calls if isinstance(call, dict)) if isinstance(calls, list) else ()


def _call(call: Row) -> ToolCall:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = function.get("arguments")
    value = parsed(arguments)
    name = str(function.get("name") or "")
    return ToolCall(str(call.get("id") or ""), name, tool_input(arguments if value is None else value))
