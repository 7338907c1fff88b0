"""The plan that the user approved, one that still waits for approval, and the agent's task list."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from compact.history.accesses import Edit, Write, accesses
from compact.history.refs import input_text
from compact.history.steps import History, Step, ToolCall
from compact.history.tools import kind_of, paths_of
from compact.policies.blocks import Passage, clipped, inline, labelled
from compact.policies.quotes import Quote

_APPROVED_TEXT = re.compile(r"^## Approved Plan[^\n]*:\n", re.MULTILINE)
_REFUSED = re.compile(r"\W*(?:Plan (?:was )?(?:rejected|not approved)|User cancelled)", re.IGNORECASE)
_PLAN_FILE = re.compile(r"[/\\]plans[/\\].*\.md$")
_PROPOSAL = re.compile(r"^<proposed_plan>", re.MULTILINE)
_LIST_CHARS = 4_000
_FINISHED = ("completed", "cancelled", "deleted")
_TASK_NUMBER = re.compile(r"#(\d+)")

_Tasks = dict[str, tuple[str, str]]
"""Title and status, by id."""


def plans(history: History, task_start: int) -> Iterator[Quote]:
    """The newest approved plan, and before it any that was proposed since and belongs to the task in hand."""
    is_newest = True
    for index in reversed(range(len(history.steps))):
        step, number = history.steps[index], history.number_of(index)
        if _PROPOSAL.search(step.text):
            # Codex has no call for approval: the user's next request is the verdict.
            if index < task_start:
                yield Quote(index, f"The plan that the assistant proposed at step {number}", step.text, step.id)
            return
        for call in (call for call in step.calls if kind_of(call) == "approval"):
            text, source = _text(history, index, call)
            if call.result and not call.result.is_error and not _REFUSED.match(call.result.text):
                label = (
                    f"The user approved this plan at step {number}. "
                    "That ended plan mode, and any earlier request to wait for a plan before changing things"
                )
                yield Quote(index, label, text or call.result.text, step.id, source)
                return
            if is_newest and index >= task_start:
                yield Quote(
                    index, f"A plan that was proposed at step {number}, and not approved", text, step.id, source
                )
            is_newest = False


def _text(history: History, index: int, call: ToolCall) -> tuple[str, str]:
    """The plan, and the text of the step that a ref to it stands for."""
    result = call.result.text if call.result else ""
    # The user may have edited the plan before approving it.
    if found := _APPROVED_TEXT.search(result):
        return result[found.end() :], result
    if isinstance(plan := call.input.get("plan"), str):
        return plan, input_text(call)
    if written := _written_plan(history.steps[: index + 1], history.session.cwd):
        return written, result or input_text(call)
    # An agent that cannot write files gives the plan in its reply.
    return history.steps[index].text, history.steps[index].text or result


def _written_plan(steps: Sequence[Step], cwd: str) -> str:
    """Most clients now have the agent write its plan to a file in a folder of plans, and ask about that."""
    texts, newest = dict[str, str](), ""
    calls = (call for step in steps for call in step.calls if any(map(_PLAN_FILE.search, paths_of(call))))
    for access in (access for call in calls for access in accesses(call, cwd)):
        if isinstance(access, Write):
            texts[newest := access.path] = "\n".join(access.lines)
        elif isinstance(access, Edit):
            with suppress(KeyError):
                texts[access.path] = texts[access.path].replace(access.old, access.new, -1 if access.everywhere else 1)
    return texts.get(newest, "")


def task_list(steps: Sequence[Step], first_kept: int) -> Passage:
    """Nothing if the tail shows it, or if all its tasks are done."""
    tasks = _Tasks()
    for index, step in enumerate(steps):
        for call in step.calls:
            if kind_of(call) != "plan" or (call.result and call.result.is_error):
                continue
            if listed := _whole_list(call):
                tasks = listed if index < first_kept else {}
            else:
                _update(tasks, call)
    if all(status in _FINISHED for _, status in tasks.values()):
        return Passage("")
    lines = [f"[{status}] {title}" for title, status in tasks.values()]
    if sum(map(len, lines)) > _LIST_CHARS // 4:
        lines = [f"[{status}] {title}" for title, status in tasks.values() if status not in _FINISHED]
    return labelled("The task list", clipped("\n".join(lines), _LIST_CHARS))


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
