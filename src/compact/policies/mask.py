"""Observation masking (arXiv 2508.21433): old results become stubs; what the assistant said and did stays.

The published boundary moves at every step, which rebuilds the cache each time. Here it moves in batches.
"""

from compact.history.cuts import Cut, NoCut
from compact.history.situation import Situation
from compact.policies import blocks
from compact.policies.base import Count, Policy, Positive, Settings, Share
from compact.policies.records import newest_that_fit, record, written_out
from compact.policies.requests import REQUEST_BUDGET_TOKENS
from compact.policies.tails import after_native_summary, tail_within
from compact.policies.thresholds import half_the_window


class MaskSettings(Settings, frozen=True, kw_only=True):
    keep_steps: Positive = 10
    result_chars: Count = 50
    """A result no longer than this stays: its stub would be as long."""
    record_tokens: Positive | None = None
    """When the masked steps outgrow this, the older half goes. Unset, the threshold."""
    request_tokens: Count = REQUEST_BUDGET_TOKENS
    min_gain_share: Share = blocks.MIN_GAIN_SHARE


def decide(situation: Situation, settings: MaskSettings) -> Cut | NoCut:
    context, limit = situation.context, half_the_window(situation, settings)
    if refusal := blocks.below_threshold(situation, limit):
        return refusal
    first_kept = blocks.tail_start(situation, settings.keep_steps)
    if first_kept is None and situation.forced:
        first_kept = tail_within(situation, limit)
    if first_kept is None:
        return blocks.NOTHING_TO_DROP

    def masked(index: int) -> blocks.Passage:
        return written_out(context.history.steps[index], context.history.number_of(index), settings.result_chars)

    max_chars = (settings.record_tokens or limit) * context.chars_per_token
    batch = range(context.first_whole, first_kept)
    used_chars = sum(map(len, context.cut.blocks)) if context.cut else 0
    may_append = context.cut and context.can_append and context.cut.policy == "mask" and not situation.pressure
    shown = newest_that_fit(batch, masked, max_chars - used_chars) if may_append else []
    if append := len(shown) == len(batch):
        block = record(situation, batch.start, first_kept, shown, settings.request_tokens)
    else:
        room_chars = 0 if situation.pressure >= blocks.LAST_RESORT else max_chars / 2 / 4**situation.pressure
        shown = newest_that_fit(range(after_native_summary(context), first_kept), masked, room_chars)
        masked_steps = record(situation, 0, first_kept, shown, settings.request_tokens)
        block = blocks.joined([blocks.native_summary(situation), masked_steps], "\n\n")
    reason = blocks.threshold_reason(situation, limit)
    return blocks.build_cut(
        situation, "mask", [block], first_kept, reason, min_gain_share=settings.min_gain_share, append=append
    )


POLICY = Policy(
    name="mask",
    description="Past a threshold, turns the results of all but the last ten steps into stubs.",
    settings_type=MaskSettings,
    decide=decide,
    threshold=half_the_window,
)
