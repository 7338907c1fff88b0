"""Where the work stands: the plan, the open error, and what the assistant and its subagents last reported."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from compact.history.steps import Step, ToolCall
from compact.history.tools import command_of, kind_of, paths_of
from compact.policies.blocks import Passage, dropped_text, inline, joined, labelled
from compact.policies.outline import signature

_PLAN_CHARS = 3_000
_ERROR_CHARS = 1_500
_OPEN_ERROR_STEPS = 12
_TASK_NUMBER = re.compile(r"#(\d+)")


def abridged(label: str, step: Step, text: str, max_chars: int) -> Passage:
    """One of `texts_of(step)`: whole if it fits, else its start and end around a stub."""
    if len(text) <= max_chars:
        return labelled(label, text)
    head, foot = text[: max_chars * 2 // 3], text[len(text) - max_chars // 3 :]
    head, foot = head.rpartition("\n")[0] or head, foot.partition("\n")[2] or foot
    return joined([labelled(label, f"{head}\n…\n{foot}"), dropped_text(step.id, text, "the middle")])


def plan(steps: Sequence[Step], first_kept: int) -> Passage:
    """The newest written plan and the newest task list, unless the tail shows them."""
    written, tasks = Passage(""), dict[str, tuple[str, str]]()
    for index, step in enumerate(steps):
        for call in step.calls:
            if kind_of(call) != "plan" or (call.result and call.result.is_error):
                continue
            if isinstance(text := call.input.get("plan"), str):
                shown = text if len(text) <= _PLAN_CHARS else text[:_PLAN_CHARS] + "…"
                written = labelled(f"The plan of step {index + 1}", shown if index < first_kept else "")
            elif (items := next((v for v in call.input.values() if isinstance(v, list)), None)) and _is_list(items):
                tasks = dict(_tasks(items)) if index < first_kept else {}
            else:
                _update(tasks, call)
    listed = "\n".join(f"[{status}] {title}" for title, status in tasks.values())
    return joined([written, labelled("The task list", listed[-_PLAN_CHARS:])])


def open_error(steps: Sequence[Step], first_kept: int) -> Passage:
    """The newest recent failure that no later run of the same thing has put right."""
    later = set()
    for index in range(len(steps) - 1, max(len(steps) - _OPEN_ERROR_STEPS, 0) - 1, -1):
        for call in reversed(steps[index].calls):
            subject = command_of(call) or paths_of(call) or call.name
            if call.result and call.result.is_error and subject not in later and index < first_kept:
                label = f"The last open error, from step {index + 1} ({signature(call, 150)})"
                return abridged(label, steps[index], call.result.text, _ERROR_CHARS)
            later.add(subject)
    return Passage("")


def _is_list(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items)


def _tasks(items: list[dict[str, Any]]) -> Iterator[tuple[str, tuple[str, str]]]:
    for number, item in enumerate(items):
        title = item.get("content") or item.get("step") or item.get("description") or ""
        yield str(number), (inline(str(title)), str(item.get("status", "pending")))


def _update(tasks: dict[str, tuple[str, str]], call: ToolCall) -> None:
    """Claude Code's tasks are made and changed one at a time."""
    number = str(call.input.get("taskId", ""))
    if not number and call.result and (created := _TASK_NUMBER.search(call.result.text)):
        number = created[1]
    title, status = tasks.get(number, ("", "pending"))
    if subject := call.input.get("subject"):
        title = f"#{number} {inline(str(subject))}"
    if title:
        tasks[number] = (title, str(call.input.get("status", status)))
