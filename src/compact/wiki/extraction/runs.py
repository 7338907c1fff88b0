"""The shell commands of a session: which program each ran, and whether that passed."""

import re
from typing import Literal

from msgspec import Struct

from compact.history.steps import ToolCall
from compact.history.tools import command_of
from compact.wiki.extraction.reading import Reading
from compact.wiki.markup import one_line

Purpose = Literal["test", "lint", "types", "build", "setup", "run"]

_MAX_COMMAND_CHARS = 4_000
_OUTPUT_CHARS = 6_000
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)", re.DOTALL)
_PIECE = re.compile(r"""((?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|&(?!&)|[^'"|;&\n\\])+)(\|\||&&|[|;\n]|\Z)""", re.DOTALL)
_REDIRECTION = re.compile(r"\s+(?:\d?>&\d|[\d&]?>>?\s*\S+)")
_WRAPPER = re.compile(r"(?:env |time |timeout \d+\w? |\w+=(?:'[^']*'|\"[^\"]*\"|\S*) )*")
_LOOKING = re.compile(
    r"(?:git|gh|ls|cat|sed|awk|grep|rg|find|fd|head|tail|nl|wc|echo|printf|cd|pwd|which|command|type|test|\[+|diff|jq|sleep|"
    r"mkdir|rm|cp|mv|ln|touch|chmod|tee|sort|tree|stat|file|export|set|source|true|false|exit|for|while|do|done|if|then|else|fi|"
    r"ps|kill|pkill|lsof|tmux|open|date|xargs|apply_patch|perl -p?i\S*|#.*|[({}].*|\w+=.*)(?:\s|$)"
)
_RUNNER = r"(?:(?:uv|poetry|pipenv|pdm|hatch) run |python[\d.]* -m |npx |bunx |pnpm exec |bundle exec |\S*bin/)?"
_TASK = r"(?:(?:npm|pnpm|yarn|bun|deno|make|just|mise|task|go|cargo|mix|dotnet|swift|zig|mvn|gradle|\./gradlew|rake|composer)(?: -\S+(?: [@./]\S+)?)*(?: run| task)? )"
_PURPOSES: dict[Purpose, re.Pattern[str]] = {
    "setup": re.compile(rf"{_RUNNER}(?:\S+ (?:install|ci|sync|add|deps\.get)|uv pip install|go (?:get|mod))(?:\s|$)"),
    "types": re.compile(rf"{_RUNNER}(?:mypy|pyright|tsc|tsgo|ty check)\b|{_TASK}(?:type-?check|dialyzer)"),
    "test": re.compile(
        rf"{_RUNNER}(?:pytest|unittest|jest|vitest|rspec|phpunit|tox|nox|ctest|node --test|playwright test)\b|{_TASK}(?:test|e2e)"
    ),
    "lint": re.compile(
        rf"{_RUNNER}(?:ruff check|eslint|biome check|golangci-lint run|flake8|rubocop|pre-commit run)\b|{_TASK}(?:lint|check|vet|clippy|credo|precommit|verify)"
    ),
    "build": re.compile(rf"{_TASK}(?:build|compile|package)|(?:make|cmake --build|docker build|xcodebuild)(?:\s|$)"),
}
_FAILURE = re.compile(
    r"^\s*(?:--- FAIL|FAIL(?:ED)?\b|\(fail\)|Traceback \(most|panic:|npm (?:ERR!|error)|\*\* \(\w+|error(?:\[\w+\])?:|\w+Error:)"
    r"|\b[1-9]\d* (?:failed|failures?|fail|errors?)\b|\berror TS\d+|command not found|^\S+\.go:\d+:\d+: |ELIFECYCLE",
    re.MULTILINE,
)
_SUCCESS = re.compile(
    r"\b\d+ pass(?:ed|ing)?\b|^ok\s|^PASS\b|\b0 (?:fail\w*|errors|issues)\b|All checks passed|built in|No fixes applied|^OK\b",
    re.MULTILINE,
)
_UNFINISHED = re.compile(
    r"Process running with session|running in (?:the )?background|\"session_id\":\d|Script running|Command aborted|timed out|doesn't want to proceed|<tool_use_error>|[Pp]ermission to use|requires approval"
)
_EXIT_CODE = re.compile(r"(?:^Exit code:?|exited with code|\"exit_code\":) ?(\d+)", re.MULTILINE | re.IGNORECASE)
_ENVELOPE = re.compile(
    r"(?:Exit code|Chunk ID|Wall time|Process exited|Original token count|Output:|Command exited|Script |Shell cwd)",
    re.IGNORECASE,
)
# The most telling kind of line first.
_ERROR_LINES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^(?:E +|\s*\*\* )?(\(?[\w.]*(?:Error|Exception)\)?(?: \[\w+\])?:? \S.*)$",
        r"^.*?\b((?:error(?: TS\d+|\[[\w-]+\])?|Error|ERROR|panic|fatal): \S.*)$",
        r"^\s*(\S+\.\w{1,4}:\d+(?::\d+)?: (?!warning|in \S+$)\S.*)$",
        r"^(?:\S+: (?:line )?\d+: )?(.*(?:not found|No such file|No module named|[Pp]ermission denied|[Cc]annot |not defined|refused).*)$",
        r"^\s*(?:E +|--- )?((?:assert|FAIL(?:ED)?:?|\(fail\)) .*)$",
    )
]


class Run(Struct, frozen=True):
    index: int
    """Of its step."""
    call: ToolCall
    command: str
    """One program with its arguments, without pipes and redirections."""
    folder: str
    """Where the same line changed to, if anywhere."""
    purpose: Purpose
    passed: bool
    output: str
    is_alone: bool
    """No other program on the line can be the one that failed."""


def runs_of(reading: Reading) -> list[Run]:
    """Leaves out commands that only look around, and those whose outcome the transcript does not show."""
    runs: list[Run] = []
    for index, step in enumerate(reading.steps):
        for call in step.calls:
            line = command_of(call)
            programs = _programs(line) if call.result and 0 < len(line) <= _MAX_COMMAND_CHARS else []
            if not programs or not call.result:
                continue
            text = call.result.text
            whole = (
                text
                if len(text) <= 2 * _OUTPUT_CHARS
                else f"{text[:_OUTPUT_CHARS].rpartition(' ')[0]}\n{text[-_OUTPUT_CHARS:].partition(' ')[2]}"
            )
            output = re.sub(r"\x1b\[[\d;]*m", "", whole.replace("\\n", "\n") if '"output":' in whole else whole)
            for command, folder, decides_exit in programs:
                passed = _passed(call.result.is_error, output, decides_exit)
                if passed is not None:
                    command, folder = reading.text(command), reading.text(folder)
                    runs.append(
                        Run(index, call, command, folder, _purpose(command), passed, output, len(programs) == 1)
                    )
    return runs


def bare(command: str) -> str:
    """Without the variables and wrappers in front."""
    wrapper = _WRAPPER.match(command)
    return command[wrapper.end() :] if wrapper else command


def error_line(reading: Reading, run: Run) -> str:
    output = "\n".join(line[:400] for line in reading.text(run.output).splitlines() if not _ENVELOPE.match(line))
    line = next((found[1] for pattern in _ERROR_LINES if (found := pattern.search(output))), "")
    if not line and len(lines := output.strip().splitlines()) in range(1, 6):
        line = lines[-1]
    return one_line(re.sub(r"(\.\w{1,4}):\d+(?::\d+)?", r"\1", line))


def _programs(line: str) -> list[tuple[str, str, bool]]:
    """Each program, the folder it ran in, and whether its failure would be the line's."""
    pieces = _PIECE.findall(_HEREDOC.sub(r"<<\2", line).replace("\\\n", " ").strip())
    programs, folder, is_piped_into = [], "", False
    for number, (piece, separator) in enumerate(pieces):
        command = one_line(_REDIRECTION.sub("", piece))
        if command.startswith("cd "):
            folder = command[3:].strip("'\"")
        elif command and not is_piped_into and not _LOOKING.match(bare(command)) and "<<" not in command:
            programs.append((command, folder, all(later in ("&&", "") for _, later in pieces[number:])))
        is_piped_into = separator == "|"
    return programs


def _purpose(command: str) -> Purpose:
    return next((purpose for purpose, pattern in _PURPOSES.items() if pattern.match(bare(command))), "run")


def _passed(is_error: bool, output: str, decides_exit: bool) -> bool | None:
    if _UNFINISHED.search(output[:600]):
        return None
    exit_code = _EXIT_CODE.search(output[:300])
    exited_badly = is_error or bool(exit_code and exit_code[1] != "0")
    if decides_exit and not exited_badly:
        return True if _SUCCESS.search(output) and not _FAILURE.search(output[-300:]) else not _FAILURE.search(output)
    if decides_exit or _FAILURE.search(output):
        return False
    return True if _SUCCESS.search(output) and not exited_badly else None
