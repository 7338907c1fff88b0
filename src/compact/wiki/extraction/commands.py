"""The commands that test, check and build the whole project, as they were seen to work."""

import re
from collections import Counter
from collections.abc import Iterator

from compact.wiki.extraction.reading import Reading
from compact.wiki.extraction.runs import Run, bare
from compact.wiki.findings import Finding
from compact.wiki.markup import code, one_line

_DOES = {"test": "Run the tests", "lint": "Run the static checks", "types": "Check types", "build": "Build"}
_MAX_COMMAND_CHARS = 100
_NARROW = re.compile(
    r"\.\w{1,4}(?:\s|$|:)|::| -(?:run|k|t|m(?! pytest| unittest)|bench|o)\b|[\"'$*~]|\s/|\./\w|REDACTED|"
    r"--(?:help|version|collect-only|grep|test-name|watch|fix|write|dry-run|no-config|seed)"
)
_NOISE = re.compile(
    r"^(?:env |time |timeout \d+\w? |\w+=/\S*tmp\S* )+| (?:-v+|-q+|-x|-s|--verbose|--quiet|--silent|-count=1|--tb=\w+|--no-header|-timeout[ =]\w+)(?=\s|$)"
)
_SCRIPT = re.compile(r"^[>$] (?!\S+@)(\w[^\n]{3,120})$", re.MULTILINE)
_RESULT = re.compile(
    r"^.*(?:\d+ pass|\d+ tests|^ok\s|0 issues|checks passed|[Cc]hecked \d+|built in|0 errors).*$", re.MULTILINE
)


def findings(reading: Reading, runs: list[Run]) -> Iterator[Finding]:
    """For each purpose, the command that the session came back to most often."""
    for purpose, does in _DOES.items():
        passed = [(run, _NOISE.sub("", run.command)) for run in runs if run.purpose == purpose and run.passed]
        general = [(run, command) for run, command in passed if _is_general(command, run.folder)]
        if not general:
            continue
        chosen = Counter(command for _, command in general).most_common(1)[0][0]
        run = next(run for run, command in general if command == chosen)
        folder = "" if run.folder.startswith(("/", "~", ".")) else run.folder
        title = f"{does} with {code(chosen)}" + (f" in {code(folder)}" if folder else "")
        output = reading.text(run.output) if run.is_alone else ""
        script = _SCRIPT.search(output[:500]) if re.match("npm|pnpm|yarn|bun", chosen) else None
        result = one_line(_RESULT.findall(output)[-1]).strip("= ") if _RESULT.search(output) else ""
        yield Finding(
            label="command",
            title=title,
            statement=f"{title}. It runs {code(script[1])}." if script else title,
            source=reading.source(run.index, "observed", f"{code(run.command)} {result}".strip()),
            gist=f"{purpose} {re.sub(r'[^a-z0-9]', '', chosen + folder)}",
        )


def _is_general(command: str, folder: str) -> bool:
    arguments = bare(command).partition(" ")[2]
    return len(command) <= _MAX_COMMAND_CHARS and not _NARROW.search(f" {arguments}") and "tmp" not in folder + command
