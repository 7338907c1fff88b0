"""The block that `auto` writes: the working set, then the conversation, then where the work stands."""

from collections.abc import Sequence

from compact.history.situation import Situation
from compact.history.steps import Step
from compact.policies.auto.inventory import inventory
from compact.policies.auto.state import has_report, open_error, plan, report
from compact.policies.auto.working_set import LOOK_BACK_STEPS, WorkingSet
from compact.policies.blocks import LAST_RESORT, Passage, joined, native_summary
from compact.policies.outline import Limits, outline
from compact.policies.records import Placed, newest_that_fit, record
from compact.policies.requests import command_chars

_OUTLINE_SHARE = 0.04
_REPORT_SHARE = 0.04
_SMALLEST_OUTLINE_CHARS = 1_200
_LIMITS = Limits(thinking=0, text=300, signature=150, result=100, shows_confirmations=False)


def block(situation: Situation, first_kept: int, budget_chars: int, request_tokens: int) -> Passage:
    history = situation.context.history
    steps, first = history.steps, max(len(history.steps) - LOOK_BACK_STEPS, 0)
    is_last_resort = situation.pressure >= LAST_RESORT
    latest = [] if is_last_resort else _latest_steps(steps, first, first_kept, budget_chars)
    story = joined(
        [
            Passage("# The conversation so far"),
            native_summary(situation),
            record(situation, 0, first_kept, latest, request_tokens),
            *([] if is_last_resort else [plan(steps, first, first_kept), open_error(steps, first_kept)]),
        ],
        "\n\n",
    )
    inventory_chars = budget_chars - sum(len(passage.text) for _, passage in latest)
    inventory_chars -= min(command_chars(history, first_kept), budget_chars // 2)
    return joined([inventory(WorkingSet(history, first, first_kept), story.text, inventory_chars), story], "\n\n")


def _latest_steps(steps: Sequence[Step], first: int, end: int, budget_chars: int) -> list[Placed]:
    """The last few in outline, and the reports before those."""

    def in_outline(index: int) -> Passage:
        return outline(steps[index], index + 1, _LIMITS) if steps[index].calls else report(steps[index], index + 1)

    outline_chars = max(_OUTLINE_SHARE * budget_chars, _SMALLEST_OUTLINE_CHARS)
    outlines = newest_that_fit(range(first, end), in_outline, outline_chars)
    reporting = (index for index in range(first, end - len(outlines)) if has_report(steps[index]))
    reports = newest_that_fit(reporting, lambda index: report(steps[index], index + 1), _REPORT_SHARE * budget_chars)
    return [*reports, *outlines]
