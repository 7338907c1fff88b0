"""A command that failed, and passed after something was changed."""

import re
from collections.abc import Iterator

from msgspec import Struct

from compact.history.steps import ToolCall
from compact.history.tools import command_of, kind_of, paths_of
from compact.wiki.extraction import prose
from compact.wiki.extraction.reading import Reading
from compact.wiki.extraction.runs import Run, bare, error_line
from compact.wiki.findings import Finding
from compact.wiki.markup import clip, code

_MAX_FIXES = 4
_MAX_STEPS_APART = 20
_MAX_FILES = 4
_SHORT_SESSION_STEPS = 20
_SHELL_EDIT = re.compile(
    r"(?:\b(?:sed|perl) -\w*i\S* (?:'[^']*'|\"[^\"]*\"|[^;&|'\"])*? |(?<![\d&>=-])>>? ?|\btee (?:-a )?|\btouch |\bchmod \S+ |\b(?:cp|mv) \S+ )"
    r"['\"]?(?!/dev/|&)([\w./-]*[A-Za-z][\w./-]*)['\"]?(?= *(?:$|[;&|<\n]))"
)
# Slips that say nothing about the project.
_SLIP = re.compile(
    r"(?i)unused|not used|never (?:used|read)|format|undefined:|cannot find name|syntax|indentation|not assignable|TS\d{4}|redeclared"
)
_EXPLAINS = re.compile(
    r"(?i)\b(?:(?:issue|problem|cause|bug) (?:is|was)|because|(?:doesn['’]t|does not) (?:support|accept|exist|have)|requires|expects|missing|instead of)\b|原因|因为"
)
_PREFACE = re.compile(r"(?i)the (?:real |actual |root )?(?:issue|problem|cause|bug) (?:is|was)(?: that|:) ")


class _Change(Struct, frozen=True):
    index: int
    call: ToolCall
    paths: tuple[str, ...]


def findings(reading: Reading, runs: list[Run]) -> Iterator[Finding]:
    changes = list(_changes(reading))
    order = {id(call): place for place, call in enumerate(call for step in reading.steps for call in step.calls)}
    found: dict[str, Finding] = {}
    for failed, passed in _recoveries(runs):
        between = range(order[id(failed.call)] + 1, order[id(passed.call)] + 1)
        edits = [change for change in changes if order[id(change.call)] in between]
        setup = [run for run in runs if run.purpose == "setup" and run.passed and order[id(run.call)] in between]
        error = error_line(reading, failed)
        files = list(dict.fromkeys(path for edit in edits for path in edit.paths))
        cause = _cause(reading, failed.index + 1, edits[-1].index if edits else passed.index)
        touched = {path for change in changes if order[id(change.call)] < between.start for path in change.paths}
        # In a long session most failures are the agent's own slips in what it has just written.
        is_telling = error and not _SLIP.search(error) and len(files) <= _MAX_FILES and (cause or not touched)
        is_main_event = len(reading.steps) <= _SHORT_SESSION_STEPS
        cure = _cure(reading, failed, passed, edits, setup)
        if cure and (is_telling or is_main_event):
            found.setdefault(error, _finding(reading, failed, error, cause, cure, files))
    yield from list(found.values())[:_MAX_FIXES]


def _recoveries(runs: list[Run]) -> Iterator[tuple[Run, Run]]:
    """Each pass with the last failure of the same command before it: only what lies between can be the cure."""
    failing: dict[str, Run] = {}
    for run in runs:
        key = _what_ran(run)
        if not run.passed and run.is_alone:
            failing[key] = run
        elif run.passed and (failed := failing.pop(key, None)) and run.index - failed.index <= _MAX_STEPS_APART:
            yield failed, run


def _what_ran(run: Run) -> str:
    command = re.sub(r"^(?:(?:uv|poetry) run |python[\d.]* -m |npx |bundle exec |\S*bin/)+", "", bare(run.command))
    return re.sub(r" -(?:[vqxs]+|-verbose|-quiet|count=1)(?=\s|$)", "", command)


def _changes(reading: Reading) -> Iterator[_Change]:
    for index, step in enumerate(reading.steps):
        for call in step.calls:
            if kind_of(call) in ("edit", "write"):
                paths = paths_of(call) if not (call.result and call.result.is_error) else ()
            else:
                paths = tuple(_SHELL_EDIT.findall(command_of(call)[:2_000].partition("\n")[0]))
            if paths := tuple(path for path in map(reading.text, paths) if not path.startswith("/tmp/")):
                yield _Change(index, call, paths)


def _cause(reading: Reading, first: int, last: int) -> str:
    """The last explanation that the agent gave before its last edit."""
    for step in reversed(reading.steps[first : last + 1]):
        for passage in prose.passages(reading.text(step.text)):
            said = prose.sentences(prose.without_opener(passage.text))
            for number, sentence in enumerate(said):
                statement = sentence[preface.end() :] if (preface := _PREFACE.match(sentence)) else sentence
                is_clear = _EXPLAINS.search(sentence) and not prose.dangles(statement) and prose.length(statement) > 30
                if is_clear and (cause := prose.settled_start(" ".join([statement, *said[number + 1 :]]), 400)):
                    return cause
    return ""


def _cure(reading: Reading, failed: Run, passed: Run, edits: list[_Change], setup: list[Run]) -> str:
    """Completes "It passed ...". Empty if nothing was changed, as with a flaky test."""
    files = list(dict.fromkeys(path for edit in edits for path in edit.paths))
    if files:
        named = ", ".join(map(code, files[:_MAX_FILES])) + (" and other files" if len(files) > _MAX_FILES else "")
        return f"after a change to {named}{_replacement(reading, edits[0].call) if len(edits) == 1 else ''}"
    if setup and setup[-1] is not passed:
        return f"after {code(clip(setup[-1].command, 100))}"
    if _launcher(passed) != _launcher(failed):
        return f"when run as {code(clip(passed.command, 140))}"
    return ""


def _launcher(run: Run) -> str:
    return run.command.partition(_what_ran(run).partition(" ")[0])[0]


def _replacement(reading: Reading, call: ToolCall) -> str:
    """What a small edit did."""
    old, new = (
        next((value for key, value in call.input.items() if key.startswith(side) and isinstance(value, str)), "")
        for side in ("old", "new")
    )
    if not new:
        patch = "\n".join(value for value in call.input.values() if isinstance(value, str) and "*** Begin" in value)
        old, new = ("\n".join(re.findall(rf"^[{sign}](.*)", patch, re.MULTILINE)) for sign in "-+")
    before, after = ([line.strip() for line in reading.text(text).splitlines() if line.strip()] for text in (old, new))
    gone, come = (
        " ".join(line for line in one if line not in other) for one, other in ((before, after), (after, before))
    )
    if not (gone or come) or max(len(gone), len(come)) > 200:
        return ""
    if gone and come:
        return f", where {code(gone)} became {code(come)}"
    return f", which gained {code(come)}" if come else f", which lost {code(gone)}"


def _finding(reading: Reading, failed: Run, error: str, cause: str, cure: str, files: list[str]) -> Finding:
    command = clip(failed.command, 120)
    failure = f"{code(command)} failed" + (f" with {code(clip(error, 200))}" if error else "")
    program = " ".join(re.findall(r"(?:^| )([\w:./-]+)(?= |$)", bare(command))[:3]).split(" -")[0] or command
    return Finding(
        label="fix",
        title=f"{code(clip(program, 35))} failed"
        + (f": {code(clip(error, 95 - len(program[:35])))}" if error else f", and passed {cure}"),
        statement="\n\n".join(filter(None, (f"{failure}.", cause and f"Cause: {cause}", f"It passed {cure}."))),
        terms=(clip(error, 80).removesuffix("…"), *files),
        source=reading.source(failed.index, "observed", error or command),
        gist=f"{error or command} {' '.join(files)}",
    )
