"""The default policy. Money decides when to cut, and the working set decides what stays. It calls no model."""

import math

from msgspec.structs import replace

from compact.history.cuts import Cut, NoCut
from compact.history.situation import Situation
from compact.policies import blocks
from compact.policies.auto.block import block
from compact.policies.auto.timing import payback
from compact.policies.base import Count, Policy, Positive, Settings
from compact.policies.requests import REQUEST_BUDGET_TOKENS
from compact.policies.tails import tail_within

MIN_HISTORY_TOKENS = 16_000
MIN_GAIN_SHARE = 0.1
_NEARLY_FULL_SHARE = 0.8
_SMALLEST_WORKING_SET_CHARS = 3_000
ROOM = 0.5


class AutoSettings(Settings, frozen=True, kw_only=True):
    keep_steps: Positive = 3
    tail_tokens: Count = 1_500
    """For the steps kept whole besides the newest."""
    working_set_chars: Count = 56_000
    """For the outline of recent steps, excerpts of files and names together."""
    request_tokens: Count = REQUEST_BUDGET_TOKENS


def threshold(situation: Situation, settings: AutoSettings) -> int:
    worth_cutting = situation.context.fixed_tokens + MIN_HISTORY_TOKENS
    return settings.threshold_tokens or min(worth_cutting, _nearly_full(situation))


def decide(situation: Situation, settings: AutoSettings) -> Cut | NoCut:
    if refusal := blocks.below_threshold(situation, threshold(situation, settings)):
        return refusal
    context = situation.context
    first_kept = _tail_start(situation, settings)
    if first_kept is None:
        return blocks.NOTHING_TO_DROP
    budget_chars = _working_set_chars(situation, settings)
    # Writing the block is the costly part, so the money is first checked on an estimate of its size.
    block_chars = sum(map(len, context.cut.blocks)) if context.cut else budget_chars / 2
    estimate = context.tokens_after((), first_kept) + round(block_chars / context.chars_per_token)
    if isinstance(verdict := _verdict(situation, settings, estimate), NoCut):
        return verdict
    text = block(situation, first_kept, budget_chars, settings.request_tokens)
    cut = blocks.build_cut(situation, "auto", [text], first_kept, verdict, min_gain_share=MIN_GAIN_SHARE)
    if isinstance(cut, NoCut):
        return cut
    verdict = _verdict(situation, settings, cut.tokens_after)
    return verdict if isinstance(verdict, NoCut) else replace(cut, reason=verdict)


def _tail_start(situation: Situation, settings: AutoSettings) -> int | None:
    """Every step kept whole is written to the cache again, so large ones are left to the working set."""
    context, newest = situation.context, len(situation.context.history.steps) - 1
    start = blocks.tail_start(situation, settings.keep_steps) or 0
    fitting = tail_within(situation, settings.tail_tokens + context.tail_tokens(max(newest, 0)))
    return fitting and max(start, fitting)


def _nearly_full(situation: Situation) -> int:
    return round(_NEARLY_FULL_SHARE * situation.budget.usable_tokens)


def _working_set_chars(situation: Situation, settings: AutoSettings) -> int:
    context = situation.context
    room_tokens = min(context.tokens, settings.threshold_tokens or _nearly_full(situation)) - context.fixed_tokens
    fitting = max(round(ROOM * room_tokens * context.chars_per_token), _SMALLEST_WORKING_SET_CHARS)
    return min(settings.working_set_chars, fitting) >> 2 * situation.pressure


def _verdict(situation: Situation, settings: AutoSettings, tokens_after: int) -> str | NoCut:
    """The reason to cut down to this size now, or the refusal."""
    tokens, cache = situation.context.tokens, situation.cache
    if situation.pressure:
        return "the provider refused the request as too long"
    if situation.forced:
        return "a cut was asked for"
    if situation.moment != "boundary" or not cache.is_warm:
        if settings.threshold_tokens:
            return f"{tokens:,} tokens reached the threshold of {settings.threshold_tokens:,}"
        if tokens >= _nearly_full(situation):
            return f"{tokens:,} tokens nearly fill the window"
    note = "" if situation.prices else " (at typical price ratios; this model's are unknown)"
    money = payback(situation, tokens_after, is_warm=cache.is_warm)
    if money.pays and not cache.is_warm:
        return f"the cache is cold, so dropping {tokens - tokens_after:,} tokens rewrites nothing extra{note}"
    if money.pays:
        return f"dropping {tokens - tokens_after:,} tokens repays the cache rewrite in {math.ceil(money.calls)} calls{note}"
    if math.isinf(money.calls):
        return NoCut("a cut would save nothing yet")
    reason = f"a cut would take {math.ceil(money.calls)} calls to repay, and {money.likely_calls:.0f} can be counted on"
    if cache.is_warm and situation.moment in ("boundary", "turn_end"):
        return NoCut(f"waiting for the cache to expire: {reason}{note}", cache.ttl_seconds - cache.idle_seconds)
    return NoCut(reason + note)


POLICY = Policy(
    name="auto",
    description="Cuts when the cache is cold or the rewrite will repay, and keeps the working set verbatim.",
    settings_type=AutoSettings,
    decide=decide,
    threshold=threshold,
)
