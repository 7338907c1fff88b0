"""The shell commands of a session: which program each ran, and whether that passed."""

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from compact.history.steps import ToolCall, ToolResult
from compact.history.tools import command_of, scripted_strings
from compact.wiki.extraction.cues import cue
from compact.wiki.markup import one_line, printable

Purpose = Literal[
    "test", "lint", "types", "build", "format", "migrate", "generate", "release", "version", "setup", "run"
]

_MAX_COMMAND_CHARS = 4_000
_OUTPUT_CHARS = 6_000
_MOST_POLLS = 100
_LASTING_SHELL = "Bash"
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)", re.DOTALL)
_PIECE = re.compile(r"""((?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|&(?!&)|[^'"|;&\n\\])+)(\|\||&&|[|;\n]|\Z)""", re.DOTALL)
_REDIRECTION = re.compile(r"\s+(?:\d?>&\d|[\d&]?>>?\s*\S+)")
_WRAPPER = re.compile(r"(?:(?:source|\.) \S+ && |env |time |timeout \d+\w? |\w+=(?:'[^']*'|\"[^\"]*\"|\S*) )*")
_LOOKING_AROUND = cue(r"""
    git | gh | ls | cat | sed | awk | grep | rg | find | fd | head | tail | nl | wc | diff | jq | sort | tree | stat
    file | echo | printf | pwd | which | command | type | test | sleep | date | ps | kill | pkill | lsof | tmux | open
    mkdir | rm | cp | mv | ln | touch | chmod | tee | xargs | apply_patch | perl -p?i\S* | \S+ (?:.* )?--help
    cd | export | set | source | true | false | exit | for | while | do | done | if | then | else | fi
    \[+ | \. | #.* | [{}].* | \w+=.*
""")
_SHELL_PROMPT = re.compile(r"(?m)^(?:[❯$%]|➜ .*?[✗)]) (.+)$")
_ASSERTION = re.compile(r"grep -\w*q|test |\[ |diff |cmp ")
RUNNER = r"(?:(?:uv|poetry|pipenv|pdm|hatch) run |python[\d.]* -m |npx |bunx |(?:pnpm|bundle) exec |\S*bin/)?"
_TASK = (
    r"(?:npm|pnpm|yarn|bun|deno|make|just|mise|task|go|cargo|mix|dotnet|swift|zig|mvn|gradle|\./gradlew|rake|composer)"
    r"(?: -\S+(?: [@./]\S+)?)*(?: run| task)? "
)
_PURPOSES: dict[Purpose, re.Pattern[str]] = {
    "setup": cue(rf"{_TASK}(?:install|ci|add|deps\.get|get|mod) | {RUNNER}\S+ (?:pip )?install | uv (?:sync|add)"),
    "types": cue(rf"{RUNNER}(?:mypy|pyright|tsc|tsgo|ty check) | {_TASK}(?:type-?check|dialyzer)"),
    "test": cue(rf"""
        {RUNNER}(?:pytest|unittest|jest|vitest|rspec|phpunit|tox|nox|ctest|node --test|playwright test)
        {_TASK}(?:tests?|e2e)
    """),
    "lint": cue(rf"""
        {RUNNER}(?:ruff check|eslint|biome check|golangci-lint run|flake8|rubocop|pre-commit run)
        {_TASK}(?:lint|check|vet|clippy|credo|precommit|verify)
    """),
    "build": cue(rf"{_TASK}(?:build|compile|package) | make$ | cmake --build | docker build | xcodebuild"),
    "format": cue(rf"{RUNNER}(?:ruff format|black|prettier|biome format) | {_TASK}(?:fmt|format|lint:fix)"),
    "migrate": cue(rf"{_TASK}(?:\w+[.:])?migrate | {RUNNER}(?:alembic upgrade|prisma migrate|rails db:migrate)"),
    "generate": cue(rf"(?:{_TASK}|{RUNNER})(?:\S*[/_:])?(?:codegen|generate)"),
    "release": cue(rf"{_TASK}(?:publish|release|deploy)"),
    "version": cue(rf"{_TASK}version:\w+"),
}
_FAILURE = re.compile(
    r"(?m)^\s*(?:--- FAIL|FAIL(?:ED)?\b|\(fail\)|Traceback \(most|panic:|npm (?:ERR!|error)|\*\* \(\w+|\w+Error:)"
    r"|^error(?:\[\w+\])?:|\b[1-9]\d* (?:failed|failures?|fail|errors?)\b|\berror TS\d+|command not found|ELIFECYCLE"
    r"|^\S+\.go:\d+:\d+: "
)
_MAY_BE_FAILURE = re.compile(r"FAIL|fail|rror|ERR|Traceback|panic|\*\* |not found|ELIFE|\.go:")
_SUCCESS = re.compile(
    r"(?m)\b\d+ pass(?:ed|ing)?\b|^(?:ok|OK|PASS)\b|\b0 (?:fail\w*|errors|issues)\b|checks passed|built in|No fixes"
)
_UNFINISHED = cue(r"""
    Process running with session | running in (?:the )?background | "session_id":\d | Script running | Command aborted
    timed out | doesn't want to proceed | <tool_use_error> | permission to use | requires approval
""")
_STILL_RUNNING = re.compile(r"Process running with session ID (\d+)")
_OUTPUT_FOLLOWS = "Output:\n"
_EXIT_CODE = re.compile(r'(?im)(?:^Exit code:?|exited with code|"exit_code":) ?(\d+)')
_ENVELOPE = cue(r"""
    Exit code | Chunk ID | Wall time | (?:Process|Command) exited | Original token count | Output:$ | Script | Shell cwd
""")
# The most telling kind of line first.
_ERROR_LINES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^(?:E +|\s*\*\* )?(\(?[\w.]*(?:Error|Exception)\)?(?: \[\w+\])?:? \S.*)$",
        r"^.*?\b((?:error(?: TS\d+|\[[\w-]+\])?|Error|ERROR|panic|fatal): \S.*)$",
        r"^\s*(\S+\.\w{1,4}:\d+(?::\d+)?: (?!warning|in \S+$)\S+ .*)$",
        r"(?i)^(?:\S+: (?:line )?\d+: )?(.*(?:not found|no such |no module|denied|cannot |not defined|refused).*)$",
        r"^\s*(?:E +|--- )?((?:assert|FAIL(?:ED)?:?|\(fail\)) .*)$",
    )
]


class Run(Struct, frozen=True):
    index: int
    """Of its step."""
    place: int
    """Of its call, among all of the session's."""
    command: str
    """One program with its arguments, without pipes and redirections."""
    folder: str
    """Where the same line changed to, if anywhere."""
    purpose: Purpose
    passed: bool
    output: str
    is_alone: bool
    """No other program on the line can be the one that failed."""


def runs_of(calls: list[tuple[int, ToolCall]], clean: Callable[[str], str]) -> list[Run]:
    """Leaves out commands that only look around, and those whose outcome the transcript does not show."""
    runs: list[Run] = []
    stayed_in = ""
    for place, (index, call) in enumerate(calls):
        line = command_of(call)
        # Some assistants' shells stay where an earlier command went, and say so when they do not.
        start = stayed_in
        if call.name == _LASTING_SHELL and call.result and "cd " in line:
            is_reset = "cwd was reset" in call.result.text[-300:]
            stayed_in = "" if is_reset else _folder_after(clean(line[:_MAX_COMMAND_CHARS]), stayed_in)
        if call.result and 0 < len(line) <= _MAX_COMMAND_CHARS and _programs(line, start):
            programs, workdir = _programs(clean(line), start), clean(_workdir(call))
            result = _final_result(calls[place + 1 : place + _MOST_POLLS], call.result)
            output, is_alone = _both_ends(result.text), len(programs) == 1
            runs += [
                Run(
                    index,
                    place,
                    command,
                    posixpath.join(workdir, folder).rstrip("/"),
                    _purpose(command),
                    passed,
                    output,
                    is_alone,
                )
                for command, folder, decides_exit in programs
                if (passed := _passed(result.is_error, output, decides_exit)) is not None
            ]
    return runs


def _workdir(call: ToolCall) -> str:
    named = call.input.get("workdir") or call.input.get("dir_path")
    return str(named or next(scripted_strings(str(call.input.get("input", "")), "workdir"), ""))


def _folder_after(line: str, start: str) -> str:
    return next((one[1] for one in reversed(_programs(re.sub(r"\([^()]*\)", "", line) + "\nend", start))), start)


def _changed_to(folder: str, argument: str) -> str:
    """The project's own path has become "." by now, and the paths below it have lost their start."""
    target = argument.strip("'\"")
    is_from_top = target in (".", "") or target.startswith(("~", "$")) or target.split("/")[0] == folder.split("/")[0]
    return posixpath.normpath(target if is_from_top and target != ".." else posixpath.join(folder, target))


def _final_result(later: list[tuple[int, ToolCall]], result: ToolResult) -> ToolResult:
    """Codex gets the rest of a slow command's output, and its exit code, by asking again."""
    if not (process := _STILL_RUNNING.search(result.text[:300])):
        return result
    outputs = [result.text.partition(_OUTPUT_FOLLOWS)[2]]
    for _, call in later:
        if call.result and str(call.input.get("session_id")) == process[1]:
            status, _, output = call.result.text.partition(_OUTPUT_FOLLOWS)
            outputs.append(output)
            if _EXIT_CODE.search(status):
                return ToolResult(status + _OUTPUT_FOLLOWS + "".join(outputs), call.result.is_error)
    return result


def pasted_runs(index: int, message: str) -> list[Run]:
    """What the user ran in their own shell, and pasted with an output that shows it to have passed."""
    pieces = _SHELL_PROMPT.split(message)
    return [
        Run(index, -1, command, folder, _purpose(command), True, output, False)
        for line, output in zip(pieces[1::2], pieces[2::2], strict=True)
        if _passed(False, output, decides_exit=False)
        for command, folder, _ in _programs(line[:_MAX_COMMAND_CHARS])[-1:]
    ]


def bare(command: str) -> str:
    """Without the variables and wrappers in front."""
    wrapper = _WRAPPER.match(command)
    return command[wrapper.end() :] if wrapper else command


def outcome_line(output: str, clean: Callable[[str], str]) -> str:
    """The line in which a program sums up, such as "12 passed"."""
    lines = _both_ends(output[-500:]).splitlines()[len(output) > 500 :]
    return next((clean(line).strip("= ")[:160] for line in reversed(lines) if _SUCCESS.search(line)), "")


def error_line(output: str, clean: Callable[[str], str]) -> str:
    output = "\n".join(line[:400] for line in clean(_both_ends(output)).splitlines() if not _ENVELOPE.match(line))
    line = next((found[1] for pattern in _ERROR_LINES if (found := pattern.search(output))), "")
    if not line and len(lines := output.strip().splitlines()) in range(1, 6):
        line = lines[-1]
    return one_line(re.sub(r"(\.\w{1,4}):\d+(?::\d+)?", r"\1", line))


def _both_ends(output: str) -> str:
    """Errors are at the start or the end. No word is cut in two, since half a secret would not be recognised."""
    if len(output) > 2 * _OUTPUT_CHARS:
        output = f"{output[:_OUTPUT_CHARS].rpartition(' ')[0]}\n{output[-_OUTPUT_CHARS:].partition(' ')[2]}"
    # Codex's code mode prints results as JSON.
    return printable(output.replace('"output":"', "\n").replace("\\n", "\n") if '"output":' in output else output)


@lru_cache(maxsize=256)
def _programs(line: str, folder: str = "") -> list[tuple[str, str, bool]]:
    """Each program, the folder it ran in, and whether its failure would be the line's."""
    pieces = _PIECE.findall(_HEREDOC.sub(r"<<\2", line).replace("\\\n", " ").strip())
    programs, activation, is_piped_into = [], "", False
    for number, (piece, separator) in enumerate(pieces):
        command = one_line(_REDIRECTION.sub("", piece.rstrip(" )") if piece.count(")") > piece.count("(") else piece))
        command = command.lstrip("( ").removesuffix(")" * command.startswith("("))
        if command.startswith("cd "):
            folder = _changed_to(folder, command[3:])
        elif re.fullmatch(r"(?:source|\.) \S+activate", command):
            activation = f"{command} && "
        elif len(pieces) == 1 and _ASSERTION.match(command):
            programs.append((command, folder, True))
        elif command and not is_piped_into and not _only_looks(command) and "<<" not in command:
            programs.append((activation + command, folder, all(later in ("&&", "") for _, later in pieces[number:])))
        is_piped_into = separator == "|"
    return programs


def _only_looks(command: str) -> bool:
    found = _LOOKING_AROUND.match(bare(command))
    return bool(found and bare(command)[found.end() :][:1] in ("", " "))


@lru_cache(maxsize=1_000)
def _purpose(command: str) -> Purpose:
    return next((purpose for purpose, pattern in _PURPOSES.items() if pattern.match(bare(command))), "run")


def _passed(is_error: bool, output: str, decides_exit: bool) -> bool | None:
    if _UNFINISHED.search(output[:600]):
        return None
    exit_code = _EXIT_CODE.search(output[:300])
    exited_badly = is_error or bool(exit_code and exit_code[1] != "0")
    if decides_exit and not exited_badly:
        return not _shows_failure(output) or bool(_SUCCESS.search(output) and not _shows_failure(output[-300:]))
    if decides_exit or _shows_failure(output):
        return False
    return True if _SUCCESS.search(output) and not exited_badly else None


def _shows_failure(output: str) -> bool:
    lines = (line for line in output.split("\n") if _MAY_BE_FAILURE.search(line))
    return any(map(_FAILURE.search, lines))
