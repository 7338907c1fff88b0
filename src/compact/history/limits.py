"""A subscription's usage limits, as a client reports them. The status line imports this, so it stays light."""

from typing import NamedTuple

from compact.wording import one_line, time_left

NEARLY_SPENT_PERCENT = 90
_LEAST_PACED_SHARE, _LEAST_PACED_PERCENT = 0.05, 2
"""Earlier in a period, or with less used, a pace would mostly be rounding."""
_LAST_SECOND, _LONGEST_PERIOD_SECONDS = 2**32, 400 * 86_400


class Limit(NamedTuple):
    """One reading of one limit."""

    assistant: str
    scope: str
    """What it limits, such as one model. Empty for all of the plan."""
    period_seconds: float
    used_percent: float
    resets_at: float
    at: float
    plan: str = ""

    @property
    def name(self) -> str:
        hours = self.period_seconds / 3_600
        period = "weekly" if round(hours) == 168 else f"{hours / 24:.0f}-day" if hours >= 48 else f"{hours:.2g}-hour"
        return f"{period} {self.scope}".strip()

    def runs_out_at(self, now: float) -> float | None:
        """At the pace of this period so far. None if the reset comes first, or if it is too early to tell."""
        elapsed = now - (self.resets_at - self.period_seconds)
        if self.used_percent >= 100:
            return now if now < self.resets_at else None
        if elapsed < _LEAST_PACED_SHARE * self.period_seconds or self.used_percent < _LEAST_PACED_PERCENT:
            return None
        at = now + elapsed * (100 - self.used_percent) / self.used_percent
        return at if at < self.resets_at else None

    def in_words(self, now: float) -> str:
        words = f"{one_line(self.name)} {self.used_percent:.0f}%, resets in {time_left(self.resets_at - now)}"
        at = self.runs_out_at(now)
        return f"{words}, runs out in {time_left(at - now)}" if at and at > now else words

    def is_nearly_spent(self, now: float) -> bool:
        return now < self.resets_at and self.used_percent >= NEARLY_SPENT_PERCENT


def checked_limit(
    assistant: str,
    scope: str,
    period_seconds: object,
    used_percent: object,
    resets_at: object,
    at: float,
    plan: str = "",
) -> Limit | None:
    """None unless a client's figures can be those of a limit."""
    period, used, reset = (
        value if isinstance(value, int | float) and not isinstance(value, bool) else -1
        for value in (period_seconds, used_percent, resets_at)
    )
    if 0 < period <= _LONGEST_PERIOD_SECONDS and 0 <= used < 1_000 and 0 < at < reset < _LAST_SECOND:
        return Limit(assistant, scope[:40], period, round(used, 1), reset, at, plan[:40])
    return None
