"""One summary replaces the old history, the previous summary included. The baseline that assistants use."""

from compact.history.situation import Situation
from compact.policies.base import Decision, Policy
from compact.policies.summary_cycle import Summarising, SummarySettings, soft_threshold


def _policy(name: str, description: str, *, background: bool) -> Policy[SummarySettings]:
    def decide(situation: Situation, settings: SummarySettings) -> Decision:
        summarising = Summarising(name, situation, settings, background)
        return summarising.decide(lambda: summarising.request(append=False))

    return Policy(name, description, SummarySettings, decide, soft_threshold, summarises=True)


SUMMARY = _policy("summary", "Replaces the older steps with one summary, and waits for it.", background=False)
ASYNC = _policy("async", "Replaces the older steps with one summary, written in the background.", background=True)
