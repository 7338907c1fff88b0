"""The commands that set up, test, check, build and release the whole project, as they were seen to work."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.extraction.runs import RUNNER, Run, bare, pasted_runs
from compact.wiki.findings import Finding
from compact.wiki.markup import code

# What a command does, and the other words by which people ask for it.
_DOES = {
    "test": ("Run the tests", ()),
    "lint": ("Run the static checks", ("lint", "linter")),
    "types": ("Check types", ("typecheck",)),
    "build": ("Build", ("compile",)),
    "format": ("Format the code", ("formatter",)),
    "migrate": ("Migrate the database", ()),
    "generate": ("Regenerate code", ("codegen",)),
    "release": ("Make a release", ("publish",)),
    "version": ("Raise the version", ("release", "bump")),
    "setup": ("Install the dependencies", ("setup",)),
}
_SUITE = re.compile(r"""(?<=\btest):[\w:-]+|(?<=pytest) -m (?:\w+|"[^"]+"|'[^']+')""")
_QUOTES = ":\"'"
_WORKTREE = re.compile(r"^.*worktrees/[^/]+/?|^\./?$|^\./")
_ADDS_A_PACKAGE = re.compile(r"\b(?:add|get|install) (?:-\S+ )*[\w@]")
_MAX_COMMAND_CHARS = 100
_NARROW = re.compile(
    r"\.\w{1,4}(?:\s|$|:)|::| -(?:run|k|t|m(?! pytest| unittest)|bench|o)\b|[\"'$*~]|\s/|\./\w|REDACTED|"
    r"--(?:help|version|collect-only|markers|list|grep|test-name|watch|fix|write|dry-run|no-config|seed|only|"
    r"tests?\b|testName|testPath|name|example|spec|last-failed|lf\b|failed|exact)|-Dtest| -[gen] | -- \w"
)
_ONE_TEST = re.compile(
    r"\b(?:test|pytest|jest|vitest|rspec|unittest)(?: run)?(?: --?[\w=-]+)*(?<! -p)(?<! -n)"
    r" (?!-|run\b|discover|tests?/?(?: |$)|\./\.\.\.|\d|auto)|\btest\b.* --filter|\b(?:TESTS?|RUN|FILTER|K)="
)
_TOOLCHAIN_DEFAULT = re.compile(
    r"go (?:build|vet) \./\.\.\.|go mod .*|"
    r"(?:cargo|swift|zig|dotnet) (?:build|check)|mix (?:compile|deps\.get)|npm install"
)
_NOISE = re.compile(
    r"^(?:env |time |timeout \d+\w? |\w+=/\S*tmp\S* )+"
    r"| (?:-v+|-q+|-x|-s|--verbose|--quiet|--silent|-count=1|--tb=\w+|--no-header|-timeout[ =]\w+)(?=\s|$)"
)
# npm and pnpm name a script before they echo it. Yarn and bun only echo it.
_SCRIPT = re.compile(r"(?m)^(?:> \S{1,214}@\S{0,40} (?P<name>\S++)[^\n]*+\n>|\$) (?P<text>[^\n]+)$")
_MAX_SCRIPT_CHARS = 120
_RESULT = cue(r"\d+ pass\w* | \d+ tests | ^ok | 0 issues | 0 errors | checks passed | checked \d+ | built in")


def findings(dialogue: Dialogue, runs: list[Run]) -> Iterator[Finding]:
    """For each purpose and each named suite, the command that the session came back to most, else the shortest."""
    groups: dict[tuple[str, str], list[tuple[Run, str]]] = defaultdict(list)
    pasted = (run for index, said in dialogue.user_messages() for run in pasted_runs(index, dialogue.text(said.text)))
    for run in (*runs, *pasted):
        command = _NOISE.sub("", run.command)
        suite = _SUITE.search(command) if run.purpose == "test" else None
        if (
            run.passed
            and run.purpose in _DOES
            and _is_general(_SUITE.sub("", command) if suite else command, _WORKTREE.sub("", run.folder))
        ):
            groups[run.purpose, suite[0] if suite else ""].append((run, command))
    for (purpose, suite_name), general in groups.items():
        does, terms = _DOES[purpose]
        does = f"Run the {code(suite_name.removeprefix(' -m ').strip(_QUOTES))} tests" if suite_name else does
        chosen = Counter(sorted((command for _, command in general), key=len)).most_common(1)[0][0]
        run = next(run for run, command in general if command == chosen)
        folder = _WORKTREE.sub("", run.folder)
        title = f"{does} with {code(chosen)}" + (f" in {code(folder)}" if folder else "")
        output = dialogue.text(run.output) if run.is_alone else ""
        script = _script_behind(chosen, output)
        result = next((line for line in reversed(output.splitlines()) if _RESULT.search(line[:300])), "").strip("= ")
        yield Finding(
            label="command",
            title=title,
            statement=f"{title}. It runs {code(script)}." if script else title,
            terms=terms,
            source=dialogue.source(run.index, "observed", f"{code(run.command)} {result}".strip()),
            gist=f"{purpose} {re.sub(f'^{RUNNER}|[^a-z0-9]', '', bare(chosen) + folder)}",
        )


def _script_behind(command: str, output: str) -> str:
    """Empty unless it is certain: the scripts of hooks and of a workspace's packages are echoed too."""
    if not re.match("npm|pnpm|yarn|bun", command):
        return ""
    scripts = [echo["text"] for echo in _SCRIPT.finditer(output) if echo["name"] in (None, *command.split())]
    return scripts[0] if len(scripts) == 1 and len(scripts[0]) <= _MAX_SCRIPT_CHARS else ""


def _is_general(command: str, folder: str) -> bool:
    """Not for one test or one machine, and not what anyone who knows the language would type."""
    arguments = bare(command).partition(" ")[2]
    # After a test runner's own words, a plain one names a test or a part of the tests.
    if _ONE_TEST.search(command):
        return False
    is_elsewhere = folder.startswith(("/", "~", "..", "$"))
    if is_elsewhere or _TOOLCHAIN_DEFAULT.fullmatch(command) or _ADDS_A_PACKAGE.search(command):
        return False
    return len(command) <= _MAX_COMMAND_CHARS and not _NARROW.search(f" {arguments}") and "tmp" not in folder + command
