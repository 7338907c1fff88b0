"""The default policy. Money decides when to cut. The footing and the working set stay. It calls no model."""

import math
from typing import Literal

from msgspec.structs import replace

from compact.history.context import Context
from compact.history.cuts import Cut, NoCut
from compact.history.situation import Rereads, Situation
from compact.policies import blocks
from compact.policies.auto.block import block
from compact.policies.auto.timing import payback
from compact.policies.base import Count, Policy, Positive, Settings
from compact.policies.footing import NEARLY_FULL_SHARE, footing, room_chars
from compact.policies.requests import REQUEST_BUDGET_TOKENS
from compact.policies.tails import tail_within
from compact.wording import counted

_STRENGTHS = {
    "gentle": "only on a cold cache or a large context",
    "normal": "when the cache rewrite will be repaid",
    "thrifty": "sooner, since it keeps half as many excerpts",
}

_LARGE_CONTEXT_TOKENS = 150_000
_THRIFTY_WORKING_SET_SHARE = 0.5
_SMALLEST_HISTORY_TOKENS = 16_000
_MIN_GAIN_SHARE_IF_IT_PAYS = 0.1
_SHARE_OF_HISTORY_KEPT = 0.5
_SMALLEST_WORKING_SET_CHARS = 3_000
_FORCED_SHARE = 0.4
_SMALLEST_FORCED_CHARS = 8_000
"""Enough for the agent's account and the last calls."""


class AutoSettings(Settings, frozen=True, kw_only=True):
    strength: Literal["gentle", "normal", "thrifty"] = "normal"
    keep_steps: Positive = 3
    tail_tokens: Count = 1_500
    """For the steps kept whole besides the newest."""
    working_set_chars: Count = 60_000
    """The most for the agent's earlier account, excerpts of files, names and the last calls together."""
    request_tokens: Count = REQUEST_BUDGET_TOKENS


def threshold(situation: Situation, settings: AutoSettings) -> int:
    worth_cutting = situation.context.fixed_tokens + _SMALLEST_HISTORY_TOKENS
    return settings.threshold_tokens or min(worth_cutting, _ceiling(situation, settings))


def decide(situation: Situation, settings: AutoSettings) -> Cut | NoCut:
    if refusal := blocks.below_threshold(situation, threshold(situation, settings)):
        return refusal
    context, first_kept = situation.context, _tail_start(situation, settings)
    if first_kept is None:
        return blocks.NOTHING_TO_DROP
    budget_chars = _working_set_chars(situation, settings)
    # Writing the block is the costly part, so the cut is first judged on estimates of its size.
    likely_chars = _likely_chars(context, budget_chars)
    if refusal := _refusal(situation, settings, first_kept, likely_chars):
        return refusal
    kept = footing(situation, 0, first_kept, settings.request_tokens)
    footing_chars = len(kept.task.text) + len(kept.earlier().text)
    if situation.forced:
        # A forced cut is wanted for the room that it makes.
        summary_chars = len(blocks.native_summary(situation).text)
        budget_chars = max(budget_chars - footing_chars - summary_chars, min(budget_chars, _SMALLEST_FORCED_CHARS))
    if (room := room_chars(situation)) is not None:
        budget_chars = max(min(budget_chars, room - footing_chars), 0)
    if refusal := _refusal(situation, settings, first_kept, footing_chars + min(likely_chars, budget_chars)):
        return refusal
    text = block(situation, first_kept, kept, budget_chars)
    memo = {"budget_chars": budget_chars, "used_chars": len(text.text) - footing_chars}
    cut = blocks.build_cut(situation, "auto", [text], first_kept, "", min_gain_share=0, memo=memo)
    if isinstance(cut, NoCut):
        return cut
    verdict = _verdict(situation, settings, cut.tokens_after)
    return verdict if isinstance(verdict, NoCut) else replace(cut, reason=verdict)


def _ceiling(situation: Situation, settings: AutoSettings) -> int:
    """The size from which it cuts whether or not that pays."""
    return settings.threshold_tokens or round(NEARLY_FULL_SHARE * situation.budget.usable_tokens)


def _tail_start(situation: Situation, settings: AutoSettings) -> int | None:
    """Every step kept whole is written to the cache again, so large ones are left to the working set."""
    context = situation.context
    newest_tokens = context.tail_tokens(max(len(context.history.steps) - 1, 0))
    fitting = tail_within(situation, newest_tokens + settings.tail_tokens)
    return None if fitting is None else max(fitting, blocks.tail_start(situation, settings.keep_steps) or 0)


def _working_set_chars(situation: Situation, settings: AutoSettings) -> int:
    context = situation.context
    history_tokens = min(context.tokens, _ceiling(situation, settings)) - context.fixed_tokens
    fitting = round(_SHARE_OF_HISTORY_KEPT * history_tokens * context.chars_per_token)
    chars = min(settings.working_set_chars, max(fitting, _SMALLEST_WORKING_SET_CHARS))
    if settings.strength == "thrifty":
        chars = round(_THRIFTY_WORKING_SET_SHARE * chars)
    # A forced cut is wanted for the room that it makes.
    return round(chars * (_FORCED_SHARE if situation.forced else 1)) >> 2 * situation.pressure


def _likely_chars(context: Context, budget_chars: int) -> int:
    """Of a block without its footing: the same share of the budget as the last one used."""
    memo = context.cut.memo if context.cut else {}
    share = memo["used_chars"] / memo["budget_chars"] if memo.get("used_chars") and memo["budget_chars"] else 0.5
    return round(min(share, 1) * budget_chars)


def _refusal(situation: Situation, settings: AutoSettings, first_kept: int, block_chars: int) -> NoCut | None:
    if situation.forced or situation.pressure:
        return None
    context = situation.context
    tokens_after = context.tokens_after((), first_kept) + round(block_chars / context.chars_per_token)
    return verdict if isinstance(verdict := _verdict(situation, settings, tokens_after), NoCut) else None


def _verdict(situation: Situation, settings: AutoSettings, tokens_after: int) -> str | NoCut:
    """The reason to cut down to this size now, or the refusal."""
    tokens, ceiling = situation.context.tokens, _ceiling(situation, settings)
    if situation.forced or situation.pressure:
        return blocks.threshold_reason(situation, ceiling)
    if tokens < ceiling or (situation.moment == "boundary" and situation.cache.is_warm):
        too_little = blocks.too_little_gain(situation, tokens_after, _MIN_GAIN_SHARE_IF_IT_PAYS)
        return too_little or _by_money(situation, settings, tokens_after)
    if too_little := blocks.too_little_gain(situation, tokens_after, blocks.MIN_GAIN_SHARE):
        return too_little
    if settings.threshold_tokens:
        return blocks.threshold_reason(situation, ceiling)
    return f"{tokens:,} tokens nearly fill the window"


def _by_money(situation: Situation, settings: AutoSettings, tokens_after: int) -> str | NoCut:
    money, cache, rereads = payback(situation, tokens_after), situation.cache, situation.rereads
    is_held = settings.strength == "gentle" and cache.is_warm and situation.context.tokens < _LARGE_CONTEXT_TOKENS
    dropping = f"dropping {situation.context.tokens - tokens_after:,} tokens"
    note = f" ({money.basis})" if money.basis else ""
    when = "never" if math.isinf(money.calls) else f"in {counted(max(math.ceil(money.calls), 1), 'call')}"
    if money.pays and cache.is_warm and not is_held:
        return f"{dropping} repays the cache rewrite {when}{note}"
    if money.pays and not is_held:
        return f"the cache is cold, so {dropping} costs no cache rewrite{note}"
    reason = f"{dropping} would repay {when}, and only {math.floor(money.likely_calls)} can be counted on{note}"
    if is_held:
        reason = f"gentle cuts only on a cold cache, or from {_LARGE_CONTEXT_TOKENS:,} tokens"
    elif rereads.tokens and payback(replace(situation, rereads=Rereads()), tokens_after).pays:
        reason = f"backing off: after a cut in {rereads.where}, the agent fetches {rereads.tokens:,} tokens again"
    if cache.is_warm and situation.moment in ("boundary", "turn_end"):
        return NoCut(f"waiting for the cache to expire: {reason}", cache.ttl_seconds - cache.idle_seconds + 1)
    return NoCut(reason)


POLICY = Policy(
    name="auto",
    description="Cuts when the cache is cold or the rewrite will repay, and keeps what the task rests on verbatim.",
    settings_type=AutoSettings,
    decide=decide,
    threshold=threshold,
    learns=True,
    strengths=_STRENGTHS,
)
