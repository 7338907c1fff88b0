"""What a session would have cost without our cuts, with the assistant still compacting by itself.

The agent is taken to act as it did, but for what it did only because of us: fetching dropped text again, and calling a
policy's tools. So the baseline's prompt is the real one plus what cuts removed, until the assistant replaces it
with a summary: when it fills the window, or in a long pause if the assistant does that.
"""

from collections.abc import Sequence

from msgspec import Struct

from compact.history.sessions import Call, NativeCompaction
from compact.history.situation import Budget
from compact.history.usage import Usage
from compact.ledger.billing import rebilled
from compact.ledger.cache import AN_HOUR, was_warm

NAME = "no cuts, with the assistant compacting by itself when its window is full or (if it does) in a pause"
NATIVE_SUMMARY_TOKENS = 4_000
_IDLE_SECONDS = 0.9 * AN_HOUR
_SMALL_WINDOW_TOKENS = Budget().window_tokens


class Change(Struct):
    """What happened to the prefix just before a call."""

    removed_tokens: int = 0
    """By our cuts; negative for an undo."""
    by_us: bool = False
    native: bool = False


class Baseline:
    def __init__(self, limit_tokens: int, fixed_tokens: int, ttl_seconds: float, idle_tokens: int | None) -> None:
        """`idle_tokens` is the size from which the assistant compacts in a pause."""
        self._idle_tokens = idle_tokens if ttl_seconds >= AN_HOUR else None
        self._limit_tokens, self._fixed_tokens, self._ttl_seconds = limit_tokens, fixed_tokens, ttl_seconds
        self._extra_tokens = self._last_prompt_tokens = 0
        self._previous: Call | None = None
        self._reads_cache = self._writes_cache = self._has_skipped = False

    def skip(self, change: Change, tokens: int) -> list[Usage]:
        """The baseline never reads these tokens. In place of `instead_of`, it does not make the call either."""
        self._extra_tokens += change.removed_tokens - tokens
        self._has_skipped = True
        return []

    def instead_of(self, call: Call, change: Change, overhead_tokens: int) -> list[Usage]:
        """What the baseline uses where the real session made this call. Give it every call, in order."""
        real, previous, usages = call.usage, self._previous, []
        self._reads_cache |= real.cache_read_tokens > 0
        self._writes_cache |= real.cache_write_tokens > 0
        self._extra_tokens = 0 if change.native else self._extra_tokens + change.removed_tokens
        prompt = max(real.prompt_tokens + self._extra_tokens - overhead_tokens, 0)
        has_parted, self._has_skipped = change.by_us or self._has_skipped, False
        if previous is None or change.native:
            is_warm = False
        elif has_parted:
            is_warm = self._reads_cache and call.at - previous.at < self._ttl_seconds and call.model == previous.model
        else:
            is_warm = was_warm(previous.usage, real)

        if not is_warm:
            read = min(real.cache_read_tokens, self._fixed_tokens) if has_parted else real.cache_read_tokens
        elif has_parted:
            read = self._last_prompt_tokens
        else:
            read = real.cache_read_tokens + prompt - real.prompt_tokens

        summary = Usage(output_tokens=NATIVE_SUMMARY_TOKENS)
        if self._compacts_in_pause(call, change):
            usages.append(self._usage(self._last_prompt_tokens, self._last_prompt_tokens, summary))
        elif self._extra_tokens > 0 and prompt > self._limit_tokens:
            usages.append(self._usage(prompt, read, summary))
        if usages:
            prompt, read = self._fixed_tokens + NATIVE_SUMMARY_TOKENS, self._fixed_tokens * self._reads_cache
            self._extra_tokens = prompt - real.prompt_tokens + overhead_tokens
        self._previous, self._last_prompt_tokens = call, prompt
        is_same = (prompt, read) == (real.prompt_tokens, real.cache_read_tokens)
        return [*usages, real if is_same else self._usage(prompt, read, real)]

    def _compacts_in_pause(self, call: Call, change: Change) -> bool:
        """Not where the real context was as large and was left alone, which shows that the assistant did not."""
        previous, least = self._previous, self._idle_tokens
        if not (previous and least) or change.native or call.at - previous.at < _IDLE_SECONDS:
            return False
        return self._last_prompt_tokens >= least and (change.by_us or previous.usage.prompt_tokens < least)

    def _usage(self, prompt: int, read: int, like: Usage) -> Usage:
        hour_share = float(self._ttl_seconds >= AN_HOUR) if self._writes_cache else None
        return rebilled(like, prompt, read, hour_share=hour_share)


def budget_of(
    stated: int | None,
    listed: int | None,
    peak_tokens: int,
    natives: Sequence[NativeCompaction],
    reserve_tokens: int,
    is_local: bool,
) -> Budget:
    """With the window that the client works with: as the user or the client states it, or as the session shows it."""
    if stated:
        window = stated
    elif peak_tokens > _SMALL_WINDOW_TOKENS:
        window = listed if listed and listed > peak_tokens else max(1_000_000, peak_tokens)
    elif any(0.7 * _SMALL_WINDOW_TOKENS < native.tokens_before < _SMALL_WINDOW_TOKENS for native in natives):
        window = _SMALL_WINDOW_TOKENS
    else:
        window = listed or _SMALL_WINDOW_TOKENS
    # The usual reserve is for hosted models, whose clients set that much aside for a long answer.
    return Budget(window, min(reserve_tokens, window // 8) if is_local else reserve_tokens)
