"""What the agent has done and must not do again: files changed, commits, pushes, pull requests, jobs started."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from compact.history.accesses import full_path
from compact.history.steps import History, ToolCall, ToolResult
from compact.history.tools import command_of, kind_of, paths_of
from compact.policies.blocks import Passage, inline, joined, labelled
from compact.policies.footing.jobs import running_jobs
from compact.policies.outline import signature

_OLDER_ACTIONS_CHARS = 2_000
_OLDER_FILES = 40
_COMMAND_CHARS = 110
_SCANNED_CHARS = 20_000

_START = r"(?:^|[;&|(]|\bthen |\bdo )[ \t]*(?:\w+=\S* +)*"
_ACTION = re.compile(
    _START + r"(git(?: -[Cc] \S+)* (?:commit|push|merge|rebase|cherry-pick|revert|reset|stash(?! list| show)"
    r"|tag(?= -[asd]| \w)|checkout -[bB]|switch -[cC]|branch -[dDm]|worktree (?:add|remove))"
    r"|(?:gh|glab) [a-z]+ (?:create|merge|close|reopen|comment|review|edit|ready|delete|upload|run|rerun)"
    r"|(?:gh api|curl) [^\n|;]{0,300}?(?:-X|--method|--request) ?(?:POST|PUT|PATCH|DELETE)"
    r"|(?:npm|pnpm|yarn|bun|cargo|uv|poetry|twine|gem|docker|helm|kubectl|terraform)"
    r" (?:publish|upload|push|apply|destroy))"
    r"(?![\w-])",
    re.MULTILINE,
)
_HANDING_OVER = re.compile(r"git(?: -[Cc] \S+)* (?:commit|push)")
_HERE_DOCUMENT = re.compile(r"""(?:"\$\(cat )?<<-? ?['"]?(\w+)['"]?([^\n]*)\n(.*?)\n\s*\1\b(?:\s*\)")?""", re.DOTALL)
_COMMAND_END = re.compile(r" ?(?:&&|\|\||\| |2>|\n)")
_CHANGING_TOOL = re.compile(
    r"(?:_|\b)(?:create|update|delete|write|add|send|post|merge|push|close|save|publish|deploy)(?:_|\b)"
)
_OUTCOME = re.compile(
    r"^\[[^\]\n]+ [0-9a-f]{7,}\] .*|^https?://\S+$|^ [ *+!-] .*\S -> \S.*|^[0-9a-f]{7,12} \S.*", re.MULTILINE
)
_LINK = re.compile(r'"(?:html_)?url": ?"(http[^"]+)"')


def actions(history: History, first: int, end: int, task_start: int) -> Passage:
    """Of `steps[first:end]`: all since the task began, and the latest before it."""
    done, files = dict[str, int](), dict[str, int]()
    for index in range(first, end):
        for call in history.steps[index].calls:
            if call.result is None:
                continue
            if kind_of(call) in ("edit", "write") and not call.result.is_error:
                files |= dict.fromkeys(_changed_files(call, history.session.cwd), index)
            elif line := _action(call, call.result):
                done[line] = index
    lines, room_chars = list[str](), _OLDER_ACTIONS_CHARS
    for line, index in sorted(done.items(), key=lambda item: item[1])[::-1]:
        room_chars -= len(line) if index < task_start else 0
        if room_chars < 0:
            lines.append(f"({len(done) - len(lines)} more before these)")
            break
        lines.append(f"step {history.number_of(index)}: {line}")
    paths = sorted(files, key=lambda path: -files[path])
    shown = paths[: _OLDER_FILES + sum(index >= task_start for index in files.values())]
    more = [f"and {len(paths) - len(shown)} more"] if len(paths) > len(shown) else []
    return joined(
        [
            labelled("Already run, and not to be repeated unless it failed", "\n".join(reversed(lines))),
            labelled("Files changed", "\n".join([*_by_folder(shown), *more])),
            labelled("Started in the background, and not seen to end", "\n".join(running_jobs(history, first, end))),
        ],
        "\n\n",
    )


def ends_work(call: ToolCall) -> bool:
    """Whether it handed finished work over, in a commit or a push."""
    has_succeeded = call.result is not None and not call.result.is_error
    return has_succeeded and bool(_HANDING_OVER.search(_acting_parts(command_of(call)[:_SCANNED_CHARS])))


def _changed_files(call: ToolCall, cwd: str) -> Iterator[str]:
    return (full_path(path, cwd).removeprefix(f"{cwd}/" if cwd else "") for path in paths_of(call))


def _by_folder(paths: list[str]) -> Iterator[str]:
    """One line for each folder. Paths stay whole, so that the agent can copy them."""
    folders: dict[str, list[str]] = {}
    for path in sorted(paths):
        folders.setdefault(path.rpartition("/")[0], []).append(inline(path))
    return map(" ".join, folders.values())


def _action(call: ToolCall, result: ToolResult) -> str:
    if command := command_of(call):
        what = _acting_parts(command[:_SCANNED_CHARS])
    else:
        is_action = call.name.startswith("mcp__") and _CHANGING_TOOL.search(call.name.split("__", 2)[-1])
        what = signature(call, 2 * _COMMAND_CHARS) if is_action else ""
    if not what:
        return ""
    output = result.text[-_SCANNED_CHARS:]
    outcomes = _OUTCOME.findall(output)[:2] or _LINK.findall(output)[:1]
    # A commit's subject is in the command already.
    outcomes = [
        outcome.partition("] ")[0] + "]" if outcome[0] == "[" and " -m" in what else outcome for outcome in outcomes
    ]
    if result.is_error:
        outcomes.append("FAILED: " + (output.strip().rpartition("\n")[2]))
    return " → ".join([what, *(inline(outcome, _COMMAND_CHARS) for outcome in outcomes)])


@lru_cache(maxsize=4096)
def _acting_parts(command: str) -> str:
    """Of a here-document, such as a commit's message, only the first line is shown, and none is taken for a command."""
    command = _HERE_DOCUMENT.sub(lambda found: repr(found[3].partition("\n")[0]) + found[2], command)
    command = command.replace("\\\n", " ")
    starts = [found.start(1) for found in _ACTION.finditer(command)]
    parts = (_COMMAND_END.split(command[start:end])[0] for start, end in pairwise([*starts, len(command)]))
    return "; ".join(inline(part.rstrip("; "), _COMMAND_CHARS) for part in parts)
