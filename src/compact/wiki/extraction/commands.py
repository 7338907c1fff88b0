"""The commands that test, check and build the whole project, as they were seen to work."""

import re
from collections import Counter
from collections.abc import Iterator

from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.reading import Reading
from compact.wiki.extraction.runs import Run, bare
from compact.wiki.findings import Finding
from compact.wiki.markup import code

_DOES = {"test": "Run the tests", "lint": "Run the static checks", "types": "Check types", "build": "Build"}
_MAX_COMMAND_CHARS = 100
_NARROW = re.compile(
    r"\.\w{1,4}(?:\s|$|:)|::| -(?:run|k|t|m(?! pytest| unittest)|bench|o)\b|[\"'$*~]|\s/|\./\w|REDACTED|"
    r"--(?:help|version|collect-only|markers|list|grep|test-name|watch|fix|write|dry-run|no-config|seed)"
)
_TOOLCHAIN_DEFAULT = re.compile(r"go (?:build|vet) \./\.\.\.|(?:cargo|swift|zig|dotnet) (?:build|check)|mix compile")
_NOISE = re.compile(
    r"^(?:env |time |timeout \d+\w? |\w+=/\S*tmp\S* )+"
    r"| (?:-v+|-q+|-x|-s|--verbose|--quiet|--silent|-count=1|--tb=\w+|--no-header|-timeout[ =]\w+)(?=\s|$)"
)
_SCRIPT = re.compile(r"(?m)^[>$] (?!\S+@)(\w[^\n]{3,120})$")
_RESULT = cue(r"\d+ pass\w* | \d+ tests | ^ok | 0 issues | 0 errors | checks passed | checked \d+ | built in")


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
        result = next((line for line in reversed(output.splitlines()) if _RESULT.search(line[:300])), "").strip("= ")
        yield Finding(
            label="command",
            title=title,
            statement=f"{title}. It runs {code(script[1])}." if script else title,
            source=reading.source(run.index, "observed", f"{code(run.command)} {result}".strip()),
            gist=f"{purpose} {re.sub(r'[^a-z0-9]', '', chosen + folder)}",
        )


def _is_general(command: str, folder: str) -> bool:
    """Not for one test or one machine, and not what anyone who knows the language would type."""
    arguments = bare(command).partition(" ")[2]
    if _TOOLCHAIN_DEFAULT.fullmatch(command):
        return False
    return len(command) <= _MAX_COMMAND_CHARS and not _NARROW.search(f" {arguments}") and "tmp" not in folder + command
