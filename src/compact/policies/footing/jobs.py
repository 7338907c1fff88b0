"""Commands and agents that were started in the background, and have not been seen to end."""

import re
from collections.abc import Iterator

from compact.history.steps import History, ToolCall
from compact.history.tools import command_of, kind_of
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
            if jobs and message.origin == "harness" and _ENDED.search(status := message.text[: 2 * _STATUS_CHARS]):
                jobs = {job: line for job, line in jobs.items() if not re.search(rf'[>"]{job}[<"]', status)}
    return list(jobs.values())[-_MOST_JOBS:]


def _is_detached(call: ToolCall) -> bool:
    return call.input.get("is_background") is True or leaves_a_job(command_of(call)[:_SCANNED_CHARS])


def _ended_by(call: ToolCall, jobs: dict[str, str]) -> Iterator[str]:
    kind = kind_of(call)
    if _UNNAMED in jobs and _KILLS.search(command_of(call)):
        yield _UNNAMED
    if jobs and call.result and kind in ("poll", "stop"):
        has_ended = kind == "stop" or call.result.is_error or _ENDED.search(call.result.text[:_STATUS_CHARS])
        named = {str(item) for value in call.input.values() for item in (value if isinstance(value, list) else [value])}
        # A wait for several agents returns when the first has ended.
        is_one = len(named & jobs.keys()) == 1
        yield from (job for job in jobs if has_ended and job in named and (is_one or job in call.result.text))
