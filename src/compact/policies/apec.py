"""APEC (preprints.org 202611.0780): summaries are appended to a prefix that never changes, so it stays cached."""

from compact.history.cuts import NoCut, SummaryRequest
from compact.history.situation import Situation
from compact.history.tokens import text_tokens
from compact.policies.base import Decision, Policy, Positive
from compact.policies.summary_cycle import (
    Summarising,
    SummarySettings,
    hard_threshold,
    is_urgent,
    soft_threshold,
    summaries_in_force,
)


class ApecSettings(SummarySettings, frozen=True, kw_only=True):
    blocks_tokens: Positive | None = None
    """From this size the blocks take no more summaries. Unset, the soft threshold."""


def _request(summarising: Summarising, settings: ApecSettings) -> SummaryRequest | NoCut:
    situation, context = summarising.situation, summarising.situation.context
    if not (context.cut and context.can_append and summaries_in_force(context)) or situation.pressure:
        return summarising.request(append=False)
    blocks_tokens = sum(text_tokens(block, context.chars_per_token) for block in context.cut.blocks)
    hard = hard_threshold(situation, settings)
    if blocks_tokens < (settings.blocks_tokens or soft_threshold(situation, settings)):
        request = summarising.request(append=True)
        if not is_urgent(situation, settings) or _ends_below(hard, request, situation):
            return request
    elif not is_urgent(situation, settings):
        return NoCut(f"the summaries are full at {blocks_tokens:,} tokens; a new epoch opens at {hard:,}")
    return summarising.request(append=False)


def _ends_below(limit_tokens: int, request: SummaryRequest | NoCut, situation: Situation) -> bool:
    context = situation.context
    if isinstance(request, NoCut) or not context.cut:
        return False
    first_kept = context.history.positions[request.first_kept_id]
    return context.tokens_after(context.cut.blocks, first_kept) + request.max_tokens < limit_tokens


def _policy(name: str, description: str, *, background: bool) -> Policy[ApecSettings]:
    def decide(situation: Situation, settings: ApecSettings) -> Decision:
        summarising = Summarising(name, situation, settings, background)
        return summarising.decide(lambda: _request(summarising, settings))

    return Policy(name, description, ApecSettings, decide, soft_threshold, summarises=True)


APEC = _policy("apec", "Appends summaries, written in the background, to a prefix that stays cached.", background=True)
PEC = _policy("pec", "Appends summaries to a prefix that stays cached, and waits for each.", background=False)
