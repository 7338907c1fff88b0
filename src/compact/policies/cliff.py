"""CliffCompaction (arXiv 2609.26779): past a threshold, all but the last few steps shrink to an outline."""

from msgspec.structs import replace

from compact.history.cuts import Cut, NoCut
from compact.history.situation import Situation
from compact.policies import blocks
from compact.policies.base import Count, Policy, Positive, Settings, Share
from compact.policies.blocks import LAST_RESORT, Passage, build_cut, dropped_steps, joined
from compact.policies.outline import Limits, outline
from compact.policies.requests import REQUEST_BUDGET_TOKENS, placed_requests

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
    """The published rule: requests go with the previous block, and the outline has no size limit."""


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
    summary = blocks.native_summary(situation)
    # An encrypted native summary cannot be carried, so the steps behind it are outlined too.
    first = context.first_whole if context.cut or summary.text else 0
    outlines = _outlines(situation, settings, rung, first, first_kept)
    first_shown = first_kept - len(outlines)
    requests = placed_requests(
        situation,
        first_kept,
        first=context.first_whole if settings.paper else 0,
        budget_tokens=settings.request_tokens,
    )
    in_order = sorted([*enumerate(outlines, first_shown), *requests], key=lambda placed: placed[0])
    block = joined(
        [
            summary,
            dropped_steps(context.history, 0, first_shown),
            *(passage for position, passage in in_order if position < first_shown),
            dropped_steps(context.history, first_shown, first_kept, "follow in outline"),
            *(passage for position, passage in in_order if position >= first_shown),
        ],
        "\n\n",
    )
    reason = blocks.threshold_reason(situation, threshold(situation, settings))
    return build_cut(situation, "cliff", [block], first_kept, reason, min_gain_share=settings.min_gain_share)


def _outlines(situation: Situation, settings: CliffSettings, rung: int, first: int, end: int) -> list[Passage]:
    """Of as many of the newest of `steps[first:end]` as fit."""
    if rung >= LAST_RESORT:
        return []
    context = situation.context
    limits = Limits(settings.thinking_chars, settings.text_chars, settings.signature_chars, settings.result_chars)
    if rung >= 2:
        limits = replace(limits, thinking=0, text=min(limits.text or _LEAN_TEXT_CHARS, _LEAN_TEXT_CHARS))
    half_the_room = max((threshold(situation, settings) - context.fixed_tokens) // 2, _SMALLEST_OUTLINE_TOKENS)
    room_chars = min(settings.outline_tokens, half_the_room) * context.chars_per_token
    outlines = []
    for index in reversed(range(first, end)):
        passage = outline(context.history.steps[index], index + 1, limits)
        room_chars -= len(passage.text)
        if room_chars < 0 and not settings.paper:
            break
        outlines.append(passage)
    return outlines[::-1]


POLICY = Policy(
    name="cliff",
    description="Past a threshold, shrinks older steps to an outline and keeps the last three whole.",
    settings_type=CliffSettings,
    decide=decide,
    threshold=threshold,
)
