"""The window of which default thresholds are shares."""

from compact.history.situation import Situation
from compact.policies.base import Settings

_PUBLISHED_USABLE_TOKENS = 272_000
"""Of APEC's experiments. Every call pays for the context's size, however much room is left above it."""


def capped_window(situation: Situation) -> int:
    return min(situation.budget.usable_tokens, _PUBLISHED_USABLE_TOKENS)


def half_the_window(situation: Situation, settings: Settings) -> int:
    return settings.threshold_tokens or capped_window(situation) // 2
