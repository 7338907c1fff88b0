"""Where the work stands: the plan, the open error, and what the assistant and its subagents last reported."""

import re
from collections.abc import Sequence

from compact.history.refs import input_text
from compact.history.steps import Step, ToolCall
from compact.history.tools import command_of, kind_of, paths_of
from compact.policies.blocks import Passage, clipped, dropped_text, inline, joined, labelled
from compact.policies.outline import signature

_PLAN_CHARS = 3_000
_REPORT_CHARS = 1_000
_RECEIPT_CHARS = 700
"""A shorter result of a subagent's call usually says only that it has started."""
_ERROR_CHARS = 1_500
_OPEN_ERROR_STEPS = 12
_FINISHED = ("completed", "cancelled", "deleted")
_TASK_NUMBER = re.compile(r"#(\d+)")

_Tasks = dict[str, tuple[str, str]]
"""Title and status, by id."""


def plan(steps: Sequence[Step], first: int, first_kept: int) -> Passage:
    """The newest written plan and task list since step `first`, unless the tail shows them or the tasks are done."""
    written, tasks = Passage(""), _Tasks()
    for index in range(first, len(steps)):
        for call in steps[index].calls:
            if kind_of(call) != "plan" or (call.result and call.result.is_error):
                continue
            if isinstance(call.input.get("plan"), str):
                written = _written_plan(steps[index], index, call) if index < first_kept else Passage("")
            elif listed := _whole_list(call):
                tasks = listed if index < first_kept else {}
            else:
                _update(tasks, call)
    if all(status in _FINISHED for _, status in tasks.values()):
        return written
    lines = [f"[{status}] {title}" for title, status in tasks.values()]
    if sum(map(len, lines)) > _PLAN_CHARS // 3:
        lines = [f"[{status}] {title}" for title, status in tasks.values() if status not in _FINISHED]
    return joined([written, labelled("The task list", clipped("\n".join(lines), _PLAN_CHARS))], "\n\n")


def open_error(steps: Sequence[Step], first_kept: int) -> Passage:
    """The newest recent failure of something that has not been tried again since."""
    tried_later = set()
    for index in reversed(range(max(len(steps) - _OPEN_ERROR_STEPS, 0), len(steps))):
        for call in reversed(steps[index].calls):
            subject = command_of(call) or paths_of(call) or call.name
            if call.result and call.result.is_error and subject not in tried_later and index < first_kept:
                label = f"The newest failure not tried again, in step {index + 1} ({signature(call, 150)})"
                return _abridged(label, steps[index], call.result.text, _ERROR_CHARS)
            tried_later.add(subject)
    return Passage("")


def has_report(step: Step) -> bool:
    return not step.calls or bool(_findings(step))


def report(step: Step, number: int) -> Passage:
    """What the assistant said to end a turn, which the user then replied to; or what its subagents found."""
    found = _findings(step)
    parts = [_abridged("a subagent's report", step, text, _REPORT_CHARS // len(found)) for text in found]
    told = joined([_abridged("assistant", step, step.text, _REPORT_CHARS), *parts])
    return joined([Passage(f"step {number}"), told]) if told.text else told


def _findings(step: Step) -> list[str]:
    results = (call.result.text for call in step.calls if call.result and kind_of(call) == "agent")
    return [text for text in results if len(text) > _RECEIPT_CHARS]


def _abridged(label: str, step: Step, text: str, max_chars: int) -> Passage:
    """One of `texts_of(step)`: whole if it fits, else its start and its end, and a stub."""
    if len(text) <= max_chars:
        return labelled(label, text)
    head, foot = text[: max_chars * 2 // 3], text[len(text) - max_chars // 3 :]
    head, foot = head.rpartition("\n")[0] or head, foot.partition("\n")[2] or foot
    return joined([labelled(label, f"{head}\n…\n{foot}"), dropped_text(step.id, text, "whole text")])


def _written_plan(step: Step, index: int, call: ToolCall) -> Passage:
    text = call.input["plan"]
    rest = dropped_text(step.id, input_text(call), "whole plan") if len(text) > _PLAN_CHARS else Passage("")
    return joined([labelled(f"The plan of step {index + 1}", clipped(text, _PLAN_CHARS)), rest])


def _whole_list(call: ToolCall) -> _Tasks:
    items = call.input.get("todos") or call.input.get("plan")
    return {
        str(number): (
            inline(str(item.get("content") or item.get("step") or item.get("description") or "")),
            str(item.get("status", "pending")),
        )
        for number, item in enumerate(items if isinstance(items, list) else ())
        if isinstance(item, dict)
    }


def _update(tasks: _Tasks, call: ToolCall) -> None:
    """Claude Code's tasks are made and changed one at a time."""
    number = str(call.input.get("taskId", ""))
    if not number and call.result and (created := _TASK_NUMBER.search(call.result.text)):
        number = created[1]
    title, status = tasks.get(number, ("", "pending"))
    if subject := call.input.get("subject"):
        title = f"#{number} {inline(str(subject))}"
    if title:
        tasks[number] = (title, str(call.input.get("status", status)))
