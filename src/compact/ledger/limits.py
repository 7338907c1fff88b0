"""The history of each subscription limit: one row for each share that it stood at in each period."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from compact.history.limits import Limit
from compact.ledger.database import Database

SAME_RESET_SECONDS = 600
"""The reset that a provider names wavers from one answer to the next."""
_RETIRED_SECONDS = 86_400

_SAVE = f"""
    INSERT INTO limits VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?6, CAST(?5 / {SAME_RESET_SECONDS} + 0.75 AS INTEGER))
    ON CONFLICT (assistant, scope, period_seconds, period, used_percent) DO UPDATE SET
        first_at = min(first_at, excluded.first_at),
        at = max(at, excluded.at),
        plan = iif(plan = '', excluded.plan, plan)
"""
_COLUMNS = ", ".join(Limit._fields)


class Level(NamedTuple):
    """A share that was reported from `first_at` until `limit.at`."""

    first_at: float
    limit: Limit


class Limits:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, readings: Iterable[Limit]) -> None:
        if readings := list(readings):
            with self._database.writing() as connection:
                connection.executemany(_SAVE, readings)

    def newest(self, assistant: str | None = None) -> list[Limit]:
        """The last reading of each limit, but for those that the client has stopped reporting."""
        rows = self._database.execute(
            f"SELECT {_COLUMNS} FROM (SELECT *, row_number() OVER (PARTITION BY assistant, scope, period_seconds "
            "ORDER BY at DESC, first_at DESC, used_percent DESC) AS age FROM limits "
            "WHERE assistant = ifnull(?, assistant)) WHERE age = 1 ORDER BY assistant, scope, period_seconds",
            (assistant,),
        )
        limits = list(map(Limit._make, rows))
        last_at = {limit.assistant: limit.at for limit in sorted(limits, key=lambda limit: limit.at)}
        return [limit for limit in limits if limit.resets_at + _RETIRED_SECONDS > last_at[limit.assistant]]

    def nearly_spent(self, assistant: str, now: float | None = None) -> Limit | None:
        """The fullest limit that is at 90% or more and has not been reset since."""
        near = (limit for limit in self.newest(assistant) if limit.is_nearly_spent(now or time.time()))
        return max(near, key=lambda limit: limit.used_percent, default=None)

    def levels(self, limit: Limit, since: float) -> list[Level]:
        """Of this limit under the same plan, in the order reached."""
        rows = self._database.execute(
            f"SELECT first_at, {_COLUMNS} FROM limits WHERE assistant = ? AND scope = ? AND period_seconds = ? "
            "AND plan = ? AND at >= ? ORDER BY first_at, used_percent",
            (*limit[:3], limit.plan, since),
        )
        return [Level(row[0], Limit(*row[1:])) for row in rows]
