"""The block that `auto` writes: the conversation, the working set, where the work stands, and the latest steps."""

from compact.history.situation import Situation
from compact.history.steps import History
from compact.policies.auto.state import abridged, open_error, plan
from compact.policies.auto.working_set import LOOK_BACK_STEPS, WorkingSet
from compact.policies.blocks import Passage, dropped_steps, joined, native_summary
from compact.policies.outline import Limits, outline
from compact.policies.requests import placed_requests

OUTLINE_SHARE = 0.1
REPORT_SHARE = 0.06
CODE_SHARE = 0.45
_LIMITS = Limits(thinking=0, text=300, signature=150, result=200)
_REPORT_CHARS = 1_200


def record(situation: Situation, first_kept: int, budget_tokens: int, request_tokens: int) -> Passage:
    history = situation.context.history
    budget_chars = budget_tokens * situation.context.chars_per_token
    outlines = _outlines(history, first_kept, OUTLINE_SHARE * budget_chars)
    first_outlined = first_kept - len(outlines)
    reports = _reports(history, first_outlined, REPORT_SHARE * budget_chars)
    requests = placed_requests(situation, first_kept, budget_tokens=request_tokens)
    in_order = sorted([*reports, *enumerate(outlines, first_outlined), *requests], key=lambda placed: placed[0])
    story = joined(
        [
            native_summary(situation),
            dropped_steps(history, 0, first_outlined),
            *(passage for position, passage in in_order if position < first_outlined),
            dropped_steps(history, first_outlined, first_kept, "follow in outline"),
            *(passage for position, passage in in_order if position >= first_outlined),
            plan(history.steps, first_kept),
            open_error(history.steps, first_kept),
        ]
    )
    name_share = 1 - OUTLINE_SHARE - REPORT_SHARE - CODE_SHARE
    working_set = WorkingSet(history, first_kept).passage(
        story.text, CODE_SHARE * budget_chars, name_share * budget_chars
    )
    return joined([working_set, joined([Passage("# The conversation so far"), story])], "\n\n")


def _outlines(history: History, end: int, budget_chars: float) -> list[Passage]:
    outlines = []
    for index in reversed(range(end)):
        passage = outline(history.steps[index], index + 1, _LIMITS)
        budget_chars -= len(passage.text)
        if budget_chars < 0:
            break
        outlines.append(passage)
    return outlines[::-1]


def _reports(history: History, end: int, budget_chars: float) -> list[tuple[int, Passage]]:
    """What the assistant said at the end of its latest turns, which is also what the user's requests reply to."""
    reports = []
    for index in reversed(range(max(end - LOOK_BACK_STEPS, 0), end)):
        step = history.steps[index]
        if step.text and not step.calls:
            passage = abridged(f"assistant, step {index + 1}", step, step.text, _REPORT_CHARS)
            budget_chars -= len(passage.text)
            if budget_chars < 0:
                break
            reports.append((index, passage))
    return reports
