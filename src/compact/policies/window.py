"""A sliding window: the oldest steps go. It moves in jumps, since each move rebuilds the cache."""

from compact.history.cuts import Cut, NoCut
from compact.history.situation import Situation
from compact.policies import blocks
from compact.policies.base import Count, Policy, Settings, Share
from compact.policies.records import record
from compact.policies.requests import REQUEST_BUDGET_TOKENS
from compact.policies.tails import tail_within
from compact.policies.thresholds import half_the_window


class WindowSettings(Settings, frozen=True, kw_only=True):
    keep_share: Share = 0.4
    """Of the room between the fixed prompt and the threshold."""
    request_tokens: Count = REQUEST_BUDGET_TOKENS
    min_gain_share: Share = blocks.MIN_GAIN_SHARE


def decide(situation: Situation, settings: WindowSettings) -> Cut | NoCut:
    context, limit = situation.context, half_the_window(situation, settings)
    if refusal := blocks.below_threshold(situation, limit):
        return refusal
    first_kept = tail_within(situation, round(settings.keep_share * (limit - context.fixed_tokens)))
    if first_kept is None:
        return blocks.NOTHING_TO_DROP
    passages = [blocks.native_summary(situation), record(situation, 0, first_kept, [], settings.request_tokens)]
    block, reason = blocks.joined(passages, "\n\n"), blocks.threshold_reason(situation, limit)
    return blocks.build_cut(situation, "window", [block], first_kept, reason, min_gain_share=settings.min_gain_share)


POLICY = Policy(
    name="window",
    description="Past a threshold, drops the oldest steps and keeps only the user's words from them.",
    settings_type=WindowSettings,
    decide=decide,
    threshold=half_the_window,
)
