"""A decision that needs no ledger and calls no paid model unasked."""

from collections.abc import Callable

from msgspec.structs import replace

from compact.config import SummariserSettings
from compact.cutting.summarisers import summarise
from compact.history.cuts import Cut, NoCut, Summary, SummaryRequest
from compact.history.situation import Situation
from compact.policies.base import AnyPolicy, Settings

Summarise = Callable[[str, str, int], str]
"""From instructions, the text to summarise and the most tokens allowed, to the summary."""


def decide_offline(
    policy: AnyPolicy, settings: Settings, situation: Situation, summariser: Summarise | None = None
) -> Cut | NoCut:
    """Any summary is written at once, by default by the extractive summariser."""
    decision = policy.decide(situation, settings)
    if isinstance(decision, SummaryRequest):
        task = decision.instructions, decision.text, decision.max_tokens
        text = summariser(*task) if summariser else summarise(SummariserSettings(), *task).text
        if not text or not text.strip():
            return NoCut("the summary was empty, and nothing was dropped")
        summary = Summary(decision, text, "a model" if summariser else "extractive")
        decision = policy.decide(replace(situation, summary=summary), settings)
    return NoCut(decision.reason) if isinstance(decision, SummaryRequest) else decision
