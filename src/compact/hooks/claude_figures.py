"""What Claude Code tells only the status line and a plugin: the subscription's limits, and why its cache missed."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from compact.errors import CompactError
from compact.history.limits import Limit, checked_limit
from compact.locations import ledger_file

if TYPE_CHECKING:
    from compact.history.sessions import PrefixChange
    from compact.ledger import Ledger

_CHANGES: "dict[str, PrefixChange]" = {
    "model_changed": "model changed",
    "tools_changed": "tools changed",
    "defer_loading_changed": "tools changed",
    "system_prompt_changed": "system prompt changed",
    "messages_rewritten": "messages changed",
    "likely_server_side": "none",
}
_PERIODS = {"five_hour": 5 * 3_600, "seven_day": 7 * 86_400}
_RENEWAL_SECONDS = 300
_PLUGIN_WAIT_SECONDS = 5


def usage(assistant: str, payload: dict[str, Any]) -> None:
    """The plugin's event, when it has news."""
    now = time.time()
    keep_limits(limits_in(payload.get("rate_limits"), now), _PLUGIN_WAIT_SECONDS)
    if not isinstance(session_id := payload.get("session_id"), str):
        raise CompactError("The input has no session_id.")
    keep_miss(session_id, now, payload.get("miss_causes"), _PLUGIN_WAIT_SECONDS)


def limits_in(reported: object, at: float) -> list[Limit]:
    """The status line gets a table by kind, and a plugin a list."""
    if isinstance(reported, dict):
        windows = [
            (k, w.get("used_percentage"), w.get("resets_at")) for k, w in reported.items() if isinstance(w, dict)
        ]
    else:
        listed = (window for window in (reported if isinstance(reported, list) else ()) if isinstance(window, dict))
        windows = [(str(w.get("kind")), w.get("percentUsed"), w.get("resetsAt")) for w in listed]
    found = (
        checked_limit("claude", kind.removeprefix(period).strip("_"), seconds, used, _unix_seconds(resets_at), at)
        for period, seconds in _PERIODS.items()
        for kind, used, resets_at in windows
        if kind.startswith(period)
    )
    return [limit for limit in found if limit]


def keep_limits(limits: Iterable[Limit], wait_seconds: float) -> None:
    query = (
        "SELECT 1 FROM limits WHERE assistant = ? AND scope = ? AND period_seconds = ? AND used_percent = ? "
        "AND resets_at > ? AND at > ?"
    )
    news = [
        limit
        for limit in limits
        if not _is_kept(query, (*limit[:4], limit.resets_at - _RENEWAL_SECONDS, limit.at - _RENEWAL_SECONDS))
    ]
    if news:
        _save(lambda ledger: ledger.limits.save(news), wait_seconds)


def keep_miss(session_id: str, at: float, causes: object, wait_seconds: float) -> None:
    named = [str(cause) for cause in causes] if isinstance(causes, list) else []
    change = next((change for cause, change in _CHANGES.items() if cause in named), None)
    change = change or ("settings changed" if any(cause.endswith("_changed") for cause in named) else None)
    query = "SELECT 1 FROM misses JOIN sessions ON number = session WHERE id = ? AND at = ?"
    if change and at and not _is_kept(query, (session_id, at)):
        from compact.history.sessions import Session

        _save(lambda ledger: ledger.misses.save(Session("claude", session_id, ""), at, change), wait_seconds)


def _is_kept(query: str, values: Sequence[object]) -> bool:
    """Loading the ledger's code takes longer than the rest of a status line, so that is done only for news."""
    with (
        suppress(sqlite3.Error, ValueError),
        closing(sqlite3.connect(f"{ledger_file().as_uri()}?mode=ro", 0, uri=True)) as ledger,
    ):
        return bool(ledger.execute(query, values).fetchall())
    return False


def _save(write: "Callable[[Ledger], None]", wait_seconds: float) -> None:
    from compact.ledger import Ledger

    # What is lost here comes again with the next redraw or call.
    with (
        suppress(sqlite3.Error, OSError, CompactError, UnicodeError),
        closing(Ledger(ledger_file(), wait_seconds)) as ledger,
    ):
        write(ledger)


def _unix_seconds(moment: object) -> object:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment
    return None
