"""The block that `auto` writes: the working set, then the conversation, then where the work stands."""

from compact.history.situation import Situation
from compact.policies.auto.inventory import inventory
from compact.policies.auto.state import abridged, open_error, plan
from compact.policies.auto.working_set import LOOK_BACK_STEPS, WorkingSet
from compact.policies.blocks import Passage, joined, native_summary
from compact.policies.outline import Limits, outline
from compact.policies.records import Placed, newest_that_fit, record

OUTLINE_SHARE = 0.05
REPORT_SHARE = 0.04
_LIMITS = Limits(thinking=0, text=300, signature=150, result=100)
_REPORT_CHARS = 1_200


def block(situation: Situation, first_kept: int, budget_chars: int, request_tokens: int) -> Passage:
    history = situation.context.history
    story = joined(
        [
            Passage("# The conversation so far"),
            native_summary(situation),
            record(situation, 0, first_kept, _latest_steps(situation, first_kept, budget_chars), request_tokens),
            plan(history.steps, first_kept),
            open_error(history.steps, first_kept),
        ],
        "\n\n",
    )
    inventory_chars = (1 - OUTLINE_SHARE - REPORT_SHARE) * budget_chars
    return joined([inventory(WorkingSet(history, first_kept), story.text, inventory_chars), story], "\n\n")


def _latest_steps(situation: Situation, end: int, budget_chars: int) -> list[Placed]:
    """The last few in outline. Before those, what the assistant said to end a turn, which the user then replied to."""
    steps, first = situation.context.history.steps, max(end - LOOK_BACK_STEPS, 0)

    def report(index: int) -> Passage:
        return abridged(f"step {index + 1}\nassistant", steps[index], steps[index].text, _REPORT_CHARS)

    def in_outline(index: int) -> Passage:
        return outline(steps[index], index + 1, _LIMITS) if steps[index].calls else report(index)

    outlines = newest_that_fit(range(first, end), in_outline, OUTLINE_SHARE * budget_chars)
    turn_ends = (index for index in range(first, end - len(outlines)) if not steps[index].calls)
    return [*newest_that_fit(turn_ends, report, REPORT_SHARE * budget_chars), *outlines]
