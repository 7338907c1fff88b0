"""What the agent has done and must not do again: files changed, commits, pushes, pull requests, jobs started."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from compact.history.accesses import full_path
from compact.history.steps import History, ToolCall, ToolResult
from compact.history.tools import command_of, kind_of, paths_of, printed
from compact.policies.blocks import Passage, inline, joined, labelled
from compact.policies.footing.jobs import final_result, running_jobs
from compact.policies.footing.scripts import changed_by, without_here_documents
from compact.policies.outline import signature

_OLDER_ACTIONS_CHARS = 2_000
_OLDER_FILES = 40
_COMMAND_CHARS = 110
_SCANNED_CHARS = 20_000

_START = (
    r"(?:^|[;&|(]|\bthen |\bdo |sh -l?c ['\"])[ \t]*"
    r"(?:(?:\w+=\S*|sudo|env|command|time|timeout \w+|if|!|npx|uvx|rtk) +){0,9}(?:/[\w/]{1,40}/)?"
)
_GIT = r"git(?: -[Cc] (?:\S*\"[^\"\n]*\"|\S*'[^'\n]*'|\S+)| --[\w-]+(?:=\S+)?){0,9}"
_ACTION = re.compile(
    rf"{_START}({_GIT} (?:commit|push|merge|rebase|cherry-pick|revert|reset|stash(?! list| show)"
    r"|tag(?= -[asd]| \w)|checkout -[bB]|switch -[cC]|branch -[dDm]|worktree (?:add|remove))"
    r"|(?:jj(?: git)?|hg|sl|svn|gt) (?:commit|push|submit)"
    r"|(?:gh|glab) [a-z]+ (?:create|merge|close|reopen|comment|review|edit|ready|delete|upload|run|rerun)"
    r"|(?:gh api|curl) [^\n|;]{0,300}?(?:-X|--method|--request) ?(?:POST|PUT|PATCH|DELETE)"
    r"|(?:npm|pnpm|yarn|bun|cargo|uv|poetry|twine|gem|docker|helm|kubectl|terraform)"
    r" (?:publish|upload|push|apply|destroy))"
    r"(?![\w-])",
    re.MULTILINE,
)
_HANDING_OVER = re.compile(rf"{_GIT} (?:commit|push)")
_COMMAND_END = re.compile(r" ?(?:&&|\|\||\| |2>|\n)")
_VERB = re.compile(
    "(?P<changing>create|update|delete|write|add|send|post|merge|push|commit|close|save|publish|deploy)"
    "|get|list|search|read"
)
_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+")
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
            if not call.result.is_error:
                files |= dict.fromkeys(_changed_files(call, history.session.cwd), index)
            if what := _action(call):
                done[" → ".join([what, *_outcomes(what, final_result(history, index, call, call.result))])] = index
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
    folder = full_path(str(call.input.get("workdir") or "."), cwd)
    named = paths_of(call) if kind_of(call) in ("edit", "write") else changed_by(command_of(call)[:_SCANNED_CHARS])
    return (full_path(path, folder).removeprefix(f"{cwd}/" if cwd else "") for path in named)


def _by_folder(paths: list[str]) -> Iterator[str]:
    """One line for each folder. Paths stay whole, so that the agent can copy them."""
    folders: dict[str, list[str]] = {}
    for path in sorted(paths):
        folders.setdefault(path.rpartition("/")[0], []).append(inline(path))
    return map(" ".join, folders.values())


def _action(call: ToolCall) -> str:
    if command := command_of(call):
        return _acting_parts(command[:_SCANNED_CHARS])
    return signature(call, 2 * _COMMAND_CHARS) if _changes_something(call) else ""


def _outcomes(what: str, result: ToolResult) -> list[str]:
    output = printed(result.text)[-_SCANNED_CHARS:]
    outcomes = _OUTCOME.findall(output)[:2] or _LINK.findall(output)[:1]
    # A commit's subject is in the command already.
    outcomes = [
        outcome.partition("] ")[0] + "]" if outcome[0] == "[" and " -m" in what else outcome for outcome in outcomes
    ]
    if result.is_error:
        outcomes.append("FAILED: " + (output.strip().rpartition("\n")[2]))
    return [inline(outcome, _COMMAND_CHARS) for outcome in outcomes]


def _changes_something(call: ToolCall) -> bool:
    """By the first verb in the name of an added tool. Each client joins that to its MCP server's in its own way."""
    words = _WORD_OF_A_NAME.findall(call.name.rpartition("__")[2])
    verb = next(filter(None, (_VERB.fullmatch(word.lower()) for word in words)), None)
    return kind_of(call) == "other" and "_" in call.name and bool(verb and verb["changing"])


@lru_cache(maxsize=4096)
def _acting_parts(command: str) -> str:
    command = without_here_documents(command)
    starts = [found.start(1) for found in _ACTION.finditer(command)]
    parts = (_COMMAND_END.split(command[start:end])[0] for start, end in pairwise([*starts, len(command)]))
    return "; ".join(inline(part.rstrip("; "), _COMMAND_CHARS) for part in parts)
