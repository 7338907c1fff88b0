"""CliffCompaction (arXiv 2609.26779): past a threshold, all but the last few steps shrink to an outline."""

import math
from collections.abc import Container

from msgspec.structs import replace

from compact.history.cuts import Cut, NoCut
from compact.history.situation import Situation
from compact.policies import blocks
from compact.policies.base import Count, Policy, Positive, Settings, Share
from compact.policies.blocks import LAST_RESORT, Passage, build_cut, dropped_steps, joined
from compact.policies.footing import footing
from compact.policies.outline import OutlineChars, outline
from compact.policies.quotes import Placed
from compact.policies.records import in_order, newest_that_fit, record
from compact.policies.requests import REQUEST_BUDGET_TOKENS
from compact.policies.tails import after_native_summary

_PUBLISHED_THRESHOLD_TOKENS = 200_000
_SHARE_OF_USABLE_WINDOW = 0.75
_LEAN_TEXT_CHARS = 300
_SMALLEST_OUTLINE_TOKENS = 2_000


class CliffSettings(Settings, frozen=True, kw_only=True):
    keep_steps: Positive = 3
    thinking_chars: Count = 300
    text_chars: Count | None = None
    """Of what the assistant said. Unset, it stays whole."""
    signature_chars: Positive = 150
    result_chars: Count = 500
    outline_tokens: Count = 12_000
    """Past this, the oldest steps of the outline become one stub."""
    request_tokens: Count = REQUEST_BUDGET_TOKENS
    min_gain_share: Share = blocks.MIN_GAIN_SHARE
    paper: bool = False
    """The published rule: no footing, requests go with the previous block, and the outline has no size limit."""


def threshold(situation: Situation, settings: CliffSettings) -> int:
    """The published default, unless the assistant's own compaction would come first."""
    fitting = round(_SHARE_OF_USABLE_WINDOW * situation.budget.usable_tokens)
    return settings.threshold_tokens or min(_PUBLISHED_THRESHOLD_TOKENS, fitting)


def decide(situation: Situation, settings: CliffSettings) -> Cut | NoCut:
    limit = threshold(situation, settings)
    if refusal := blocks.below_threshold(situation, limit):
        return refusal
    decision = _cut(situation, settings, situation.pressure)
    if isinstance(decision, Cut) and decision.tokens_after < limit:
        return decision
    # As published, a cut that stays over the threshold is made harder; but here only if that gets it under.
    if situation.context.tokens >= limit > situation.context.fixed_tokens:
        for rung in range(situation.pressure + 1, LAST_RESORT):
            harder = _cut(situation, settings, rung)
            if isinstance(harder, Cut) and harder.tokens_after < limit:
                return harder
    return decision


def _cut(situation: Situation, settings: CliffSettings, rung: int) -> Cut | NoCut:
    """Rung 1 keeps one step whole; 2 also drops thinking and clips text; 3 drops the outline."""
    context = situation.context
    first_kept = blocks.tail_start(situation, 1 if rung else settings.keep_steps)
    if first_kept is None:
        return blocks.NOTHING_TO_DROP
    first = context.first_whole if context.cut else after_native_summary(context)
    history, summary = context.history, blocks.native_summary(situation)
    if settings.paper:
        outlines = _outlines(situation, settings, rung, range(first, first_kept), set())
        recorded = record(situation, context.first_whole, first_kept, outlines, settings.request_tokens)
        passages = [summary, dropped_steps(history, 0, context.first_whole), recorded]
    else:
        kept = footing(situation, 0, first_kept, settings.request_tokens)
        outlines = _outlines(situation, settings, rung, range(first, first_kept), kept.told)
        stub = dropped_steps(history, 0, first_kept, "follow in part" if outlines else "dropped")
        passages = [kept.task, kept.earlier(), summary, stub, in_order(outlines)]
    block = joined(passages, "\n\n")
    reason = blocks.threshold_reason(situation, threshold(situation, settings))
    return build_cut(situation, "cliff", [block], first_kept, reason, min_gain_share=settings.min_gain_share)


def _outlines(
    situation: Situation, settings: CliffSettings, rung: int, indexes: range, told: Container[int]
) -> list[Placed]:
    """Of as many of the newest of these steps as fit. The footing has what the assistant said in those in `told`."""
    if rung >= LAST_RESORT:
        return []
    context = situation.context
    limits = OutlineChars(settings.thinking_chars, settings.text_chars, settings.signature_chars, settings.result_chars)
    if rung >= 2:
        limits = replace(limits, thinking=0, text=min(limits.text or _LEAN_TEXT_CHARS, _LEAN_TEXT_CHARS))
    half_the_room = max((threshold(situation, settings) - context.fixed_tokens) // 2, _SMALLEST_OUTLINE_TOKENS)
    room_chars = math.inf if settings.paper else min(settings.outline_tokens, half_the_room) * context.chars_per_token

    def in_outline(index: int) -> Passage:
        step = replace(context.history.steps[index], text="") if index in told else context.history.steps[index]
        is_empty = not (step.text or step.calls or step.thinking)
        return Passage("") if is_empty else outline(step, context.history.number_of(index), limits)

    return newest_that_fit(indexes, in_outline, room_chars)


POLICY = Policy(
    name="cliff",
    description="Past a threshold, shrinks older steps to an outline and keeps the last three whole.",
    settings_type=CliffSettings,
    decide=decide,
    threshold=threshold,
)
