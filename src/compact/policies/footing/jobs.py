"""Commands and agents that were started in the background, and have not been seen to end."""

import re
from collections.abc import Collection, Iterator

from compact.history.steps import History, Message, ToolCall, ToolResult
from compact.history.tools import command_of, kind_of, printed
from compact.policies.blocks import inline
from compact.policies.footing.scripts import leaves_a_job

_MOST_JOBS = 10
_STATUS_CHARS = 600
_SCANNED_CHARS = 20_000
_UNNAMED = "started by the shell"
"""Stands for the id of the newest job that has none."""
_KILLS = re.compile(r"\b(?:p?kill|killall)\b")
_STARTED = re.compile(
    r"(?:Command|Workflow|Async agent)\b[^\n]*?(?:background|launched)(?s:.*?)(?:ID|agentId|PID): ([\w-]+)"
    r"|Monitor started \(task ([\w-]+)"
    r"|(?s:(?:(?!\nOutput:).)*?)(?:Process|Script) running with (?:session|cell) ID (\w+)"
    r'|\{"agent_id": ?"([\w-]+)"'
    r'|\{"output": ?"Background process started", ?"session_id": ?"(\w+)"'
)
_ENDED = re.compile(r'<status>(?!running)|Process exited|Script (?:completed|failed)|"(?:completed|errored|exited)"')
_SUMMARY = re.compile(r"<summary>(.*)</summary>")
_FAILED = re.compile(r'<status>(?:failed|killed)|<exit_code>-?[1-9]|"exit_code": ?-?[1-9]')


def job_id(call: ToolCall) -> str:
    """The id of the job that this call left running, or nothing."""
    is_start = call.result and kind_of(call) in ("shell", "agent", "other")
    found = _STARTED.match(call.result.text[:_STATUS_CHARS]) if call.result and is_start else None
    return found[found.lastindex or 0] if found else ""


def running_jobs(history: History, first: int, end: int) -> list[str]:
    """A line for each of those that `steps[first:end]` started."""
    jobs: dict[str, str] = {}
    for index, step in enumerate(history.steps[first:], first):
        for call in step.calls:
            for ended in list(_ended_by(call, jobs)):
                del jobs[ended]
            if index < end and (job := job_id(call)):
                what = command_of(call) or call.input.get("description") or call.input.get("message") or call.name
                jobs[job] = f"step {history.number_of(index)}, id {job}: {inline(str(what), 120)}"
            elif index < end and call.result and _is_detached(call):
                jobs[_UNNAMED] = f"step {history.number_of(index)}: {inline(command_of(call), 120)}"
        for message in step.after:
            jobs = {job: line for job, line in jobs.items() if not _tells_of_end(message, job)}
    return list(jobs.values())[-_MOST_JOBS:]


def final_result(history: History, index: int, call: ToolCall, result: ToolResult) -> ToolResult:
    """Of a command that outlasted its call in that step: what it printed by the end, and whether it failed."""
    if not (job := job_id(call)):
        return result
    texts = [printed(result.text)]
    for step in history.steps[index:]:
        for poll in step.calls:
            if poll.result and kind_of(poll) in ("poll", "stop") and job in _named_by(poll):
                texts.append(printed(poll.result.text))
                if any(_ended_by(poll, {job})):
                    has_failed = kind_of(poll) == "stop" or poll.result.is_error or _FAILED.search(poll.result.text)
                    return ToolResult("\n".join(texts), bool(has_failed))
        for message in step.after:
            if _tells_of_end(message, job):
                return ToolResult(
                    "\n".join([*texts, *_SUMMARY.findall(message.text)]), bool(_FAILED.search(message.text))
                )
    return ToolResult("\n".join(texts))


def _tells_of_end(message: Message, job: str) -> bool:
    status = message.text[: 2 * _STATUS_CHARS]
    return message.origin == "harness" and bool(_ENDED.search(status) and re.search(rf'[>"]{job}[<"]', status))


def _named_by(call: ToolCall) -> set[str]:
    return {str(item) for value in call.input.values() for item in (value if isinstance(value, list) else [value])}


def _is_detached(call: ToolCall) -> bool:
    return call.input.get("is_background") is True or leaves_a_job(command_of(call)[:_SCANNED_CHARS])


def _ended_by(call: ToolCall, jobs: Collection[str]) -> Iterator[str]:
    kind = kind_of(call)
    if _UNNAMED in jobs and _KILLS.search(command_of(call)):
        yield _UNNAMED
    if jobs and call.result and kind in ("poll", "stop"):
        has_ended = kind == "stop" or call.result.is_error or _ENDED.search(call.result.text[:_STATUS_CHARS])
        named = _named_by(call)
        # A wait for several agents returns when the first has ended.
        is_one = len(named.intersection(jobs)) == 1
        yield from (job for job in jobs if has_ended and job in named and (is_one or job in call.result.text))
