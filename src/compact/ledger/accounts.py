"""A session's account: usage by day and model, epochs, and cache rebuilds."""

import time
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from compact.history.harm import Harm
from compact.history.situation import Budget
from compact.ledger.cache import Cause
from compact.ledger.cuts import CutRecord
from compact.ledger.totals import Totals, total_of

Opener = Literal["start", "cut", "undo", "native compaction"]
_QUARTER_HOUR_SECONDS = 900


class Line(Struct, frozen=True, array_like=True):
    day: str
    """In local time."""
    model: str
    totals: Totals


class Epoch(Struct, frozen=True):
    number: int
    opened_by: Opener
    cut_id: str
    started_at: float
    first_call: int
    """An index into the session's calls that have usage and are no asides."""
    calls: int
    first_tokens: int
    peak_tokens: int
    last_tokens: int
    cost_usd: float | None


class Rebuild(Struct, frozen=True):
    at: float
    call: int
    cause: Cause
    tokens: int
    idle_seconds: float
    cost_usd: float | None
    """Beyond what reading those tokens from the cache would have cost."""


class Account(Struct, frozen=True):
    lines: list[Line]
    epochs: list[Epoch]
    rebuilds: list[Rebuild]
    cuts: list[CutRecord]
    budget: Budget
    ttl_seconds: float
    model: str = ""
    context_tokens: int = 0
    """The last call's prompt."""
    last_call_at: float = 0
    harm: Harm | None = None
    reread_usd: float = 0
    """What fetching dropped text again has taken off the saving."""

    @property
    def totals(self) -> Totals:
        return total_of(line.totals for line in self.lines)


def day_of(at: float) -> str:
    return _day_of_quarter_hour(int(at // _QUARTER_HOUR_SECONDS)) if at > 0 else "unknown"


@lru_cache(maxsize=4_096)
def _day_of_quarter_hour(number: int) -> str:
    """Every time zone is a whole number of quarter hours from UTC."""
    return time.strftime("%Y-%m-%d", time.localtime(number * _QUARTER_HOUR_SECONDS))
