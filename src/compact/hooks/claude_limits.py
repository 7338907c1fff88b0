"""The subscription's limits, as Claude Code gives them to the status line and to a plugin."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime

from compact.errors import CompactError
from compact.history.limits import Limit, reading
from compact.locations import ledger_file

_PERIODS = {"five_hour": 5 * 3_600, "seven_day": 7 * 86_400}
_RENEWAL_SECONDS = 300


def limits_in(reported: object, at: float) -> list[Limit]:
    """The status line gets a table by kind, and a plugin a list."""
    if isinstance(reported, dict):
        windows = [(k, w.get("used_percentage"), w.get("resets_at")) for k, w in reported.items() if isinstance(w, dict)]
    else:
        listed = (window for window in (reported if isinstance(reported, list) else ()) if isinstance(window, dict))
        windows = [(str(w.get("kind")), w.get("percentUsed"), w.get("resetsAt")) for w in listed]
    found = (
        reading("claude", kind.removeprefix(period).strip("_"), seconds, used, _unix_seconds(resets_at), at)
        for period, seconds in _PERIODS.items()
        for kind, used, resets_at in windows
        if kind.startswith(period)
    )
    return [limit for limit in found if limit]


def keep(limits: Iterable[Limit], wait_seconds: float) -> None:
    """Loading the ledger's code takes longer than the rest of a status line, so that is done only for news."""
    if news := [limit for limit in limits if not _is_kept(limit, wait_seconds)]:
        from compact.ledger import Ledger

        # It comes again with the next redraw or call.
        with suppress(sqlite3.Error, OSError, CompactError, UnicodeError):
            ledger = Ledger(ledger_file(), wait_seconds)
            with closing(ledger):
                ledger.limits.save(news)


def _is_kept(limit: Limit, wait_seconds: float) -> bool:
    query = (
        "SELECT 1 FROM limits WHERE assistant = ? AND scope = ? AND period_seconds = ? AND used_percent = ? "
        "AND resets_at > ? AND at > ?"
    )
    values = *limit[:4], limit.resets_at - _RENEWAL_SECONDS, limit.at - _RENEWAL_SECONDS
    with (
        suppress(sqlite3.Error, ValueError),
        closing(sqlite3.connect(f"{ledger_file().as_uri()}?mode=ro", wait_seconds, uri=True)) as ledger,
    ):
        return bool(ledger.execute(query, values).fetchall())
    return False


def _unix_seconds(time: object) -> object:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time
    return None
