"""The provider's prompt cache, as far as reported usage shows it: how long it lives, and when it was rebuilt."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Protocol

from compact.history.providers import has_anthropic_cache
from compact.history.sessions import PrefixChange
from compact.history.usage import Usage

FIVE_MINUTES, HALF_AN_HOUR, AN_HOUR = 300, 1_800, 3_600
SMALLEST_CACHED_TOKENS = 1_024
RECENT_CALLS = 200
_UNTIL_REPLACED = 86_400
"""llama.cpp keeps a prompt until it needs the room."""

Cause = (
    PrefixChange
    | Literal[
        "idle",
        "cut",
        "native compaction",
        "history shortened",
        "not cached before",
        "provider miss",
        "unknown",
    ]
)


class Timed(Protocol):
    """A call or a step."""

    @property
    def at(self) -> float: ...
    @property
    def model(self) -> str: ...
    @property
    def provider(self) -> str: ...
    @property
    def usage(self) -> Usage | None: ...


def lifetime_seconds(calls: Sequence[Timed]) -> float:
    """Anthropic's usage says which lifetime was written. Elsewhere: the usual one, or the longest pause survived."""
    recent = [call for call in calls[-RECENT_CALLS:] if call.usage is not None]
    if not recent:
        return FIVE_MINUTES
    if recent[-1].provider == "llama.cpp":
        return _UNTIL_REPLACED
    model = recent[-1].model.lower()
    written = next((c.usage for c in reversed(recent) if c.usage and c.usage.cache_write_tokens), None)
    if written and written.cache_write_1h_tokens:
        return AN_HOUR
    if has_anthropic_cache(model):
        return FIVE_MINUTES
    usual = HALF_AN_HOUR if "gpt" in model or "codex" in model else FIVE_MINUTES
    survived = (b.at - a.at for a, b in pairwise(recent) if a.usage and b.usage and was_warm(a.usage, b.usage))
    return min(max(usual, max(survived, default=0)), AN_HOUR)


def was_warm(previous: Usage, usage: Usage) -> bool:
    return usage.cache_read_tokens * 2 >= previous.prompt_tokens


def rebuilt_tokens(previous: Usage, usage: Usage, prefix_changed: bool) -> int:
    """How much a call paid for afresh that the call before had cached; 0 if that was no rebuild."""
    if not prefix_changed and (was_warm(previous, usage) or usage.prompt_tokens < 0.8 * previous.prompt_tokens):
        return 0
    tokens = min(previous.prompt_tokens, usage.prompt_tokens) - usage.cache_read_tokens
    return tokens if tokens >= SMALLEST_CACHED_TOKENS else 0
