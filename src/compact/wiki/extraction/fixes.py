"""A command that failed, and passed after something was changed."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import TypeVar

from msgspec import Struct

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue, FileChange
from compact.wiki.extraction.runs import RUNNER, Run, bare, error_line
from compact.wiki.findings import Finding
from compact.wiki.markup import clip, code, one_line
from compact.wiki.terms import SYMBOL

_MAX_FIXES = 4
_MAX_STEPS_APART = 20
_MAX_FILES = 4
_RECENT_CALLS = 300
_SHORT_SESSION_STEPS = 20
_PLAIN_WORD = re.compile(r"[\w./][\w:./-]*")
# A value that is changed alone comes without the name by which redaction would know it.
_HOLDS_SECRETS = re.compile(r"(?i)\.env|secret|credential|passw|token|\.(?:netrc|npmrc|pypirc|pem|key)$")
# Slips that say nothing about the project.
_SLIP = cue(r"""
    unused | not used | never (?:used|read) | format\w* | undefined: | cannot find name | syntax\w* | indentation\w*
    TS\d{4} | redeclared | (?:not enough|too many) arguments | : #
""")
# A failure of the agent's sandbox, not of the project.
_SANDBOX = cue("""
    no such host | could not resolve | network is unreachable | ENOTFOUND | EAI_AGAIN | operation not permitted
""")
_EXPLAINS = cue(r"""
    (?:issue|problem|cause|bug) (?:is|was) | because | (?:doesn't|does not) (?:support|accept|exist|have) | requires
    expects | missing | instead of | 原因 | 因为
""")

_Event = TypeVar("_Event", Run, FileChange)


class _Recovery(Struct, frozen=True):
    failures: list[Run]
    passed: Run


def findings(dialogue: Dialogue, runs: list[Run]) -> Iterator[Finding]:
    found: dict[str, Finding] = {}
    for recovery in takewhile(lambda _: len(found) < _MAX_FIXES, _recoveries(runs)):
        for finding in (*_fix(dialogue, runs, recovery), *_dead_ends(dialogue, recovery)):
            found.setdefault(finding.gist, finding)
    yield from list(found.values())[:_MAX_FIXES]


def _recoveries(runs: list[Run]) -> Iterator[_Recovery]:
    failing: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        key = f"{run.folder.strip('.')} {_what_ran(run)}"
        if not run.passed and run.is_alone:
            failing[key].append(run)
        elif run.passed and (failures := failing.pop(key, None)) and run.index - failures[-1].index <= _MAX_STEPS_APART:
            yield _Recovery(failures, run)


def _fix(dialogue: Dialogue, runs: list[Run], recovery: _Recovery) -> Iterator[Finding]:
    """Only what lies between the last failure and the pass is known to be part of the cure."""
    failed, passed = recovery.failures[-1], recovery.passed
    tried = _changes_between(dialogue, recovery.failures[0], failed)
    edits = [
        edit for edit in _changes_between(dialogue, failed, passed) if not any(_undoes(edit, one) for one in tried)
    ]
    setup = [run for run in _between(runs, failed.place, passed.place - 1) if run.purpose == "setup" and run.passed]
    error, files, cure = (
        error_line(failed.output, dialogue.text),
        _files(edits),
        _cure(dialogue, failed, passed, edits, setup),
    )
    if not cure or _SANDBOX.search(error) or "=/tmp/" in failed.command:
        return
    cause = _cause(dialogue, failed.index + 1, edits[-1].index if edits else passed.index)
    # In a long session most failures are the agent's own slips, in files or tests that it has just written.
    earlier = _between(dialogue.changes, failed.place - _RECENT_CALLS, failed.place - 1)
    selected = SYMBOL.findall(failed.command)
    is_own = set(files) & set(_files(earlier)) or any(name in change.added for name in selected for change in earlier)
    is_beside_the_code = files and all(prose.is_test_file(file) or file.endswith(".md") for file in files)
    is_telling = error and not _SLIP.search(error) and not is_beside_the_code and not is_own
    if len(dialogue.steps) <= _SHORT_SESSION_STEPS:
        cause = cause or _cause(dialogue, passed.index + 1, passed.index + 1)
    elif not is_telling or len(files) > _MAX_FILES:
        return
    program = code(
        clip(" ".join(takewhile(_PLAIN_WORD.fullmatch, bare(failed.command).split()[:3])) or failed.command, 35)
    )
    yield Finding(
        label="fix",
        title=f"{program} failed: {code(clip(error, 97 - len(program)))}" if error else f"{program} passed {cure}",
        statement="\n\n".join(
            filter(None, (_failure(failed, error), cause and f"Cause: {cause}", f"It passed {cure}."))
        ),
        terms=(clip(error, 80).removesuffix("…"), *files),
        source=dialogue.source(failed.index, "observed", error or failed.command),
        gist=f"{error or failed.command} {' '.join(files)}",
    )


def _dead_ends(dialogue: Dialogue, recovery: _Recovery) -> Iterator[Finding]:
    """A change that left the error as it was, and that was then taken back."""
    for before, after in pairwise(recovery.failures):
        tried, error = _changes_between(dialogue, before, after), error_line(before.output, dialogue.text)
        if len(tried) != 1 or not error or error != error_line(after.output, dialogue.text) or _SLIP.search(error):
            continue
        change, later = tried[0], _changes_between(dialogue, after, recovery.passed)
        if any(_undoes(other, change) for other in later) and (what := _replacement(dialogue, change)):
            file = code(change.paths[0])
            yield Finding(
                label="dead-end",
                title=f"A change to {file} did not cure {code(clip(error, 60))}",
                statement=f"{_failure(before, error)} It failed alike after a change to {file}{what}. That was undone.",
                source=dialogue.source(after.index, "observed", error),
                gist=f"undone {change.added} {change.removed}",
            )


def _undoes(later: FileChange, earlier: FileChange) -> bool:
    is_mirror = (later.paths, later.removed, later.added) == (earlier.paths, earlier.added, earlier.removed)
    return is_mirror and bool(later.removed or later.added)


def _changes_between(dialogue: Dialogue, earlier: Run, later: Run) -> list[FileChange]:
    return _between(dialogue.changes, earlier.place, later.place)


def _between(events: list[_Event], after: int, last: int) -> list[_Event]:
    start, end = (bisect_right(events, place, key=lambda event: event.place) for place in (after, last))
    return events[start:end]


def _files(changes: list[FileChange]) -> list[str]:
    return list(dict.fromkeys(path for change in changes for path in change.paths))


def _failure(run: Run, error: str) -> str:
    place = f" in {code(run.folder)}" if run.folder[:1] not in ("", ".", "/", "~") else ""
    return f"{code(clip(run.command, 120))} failed{place}" + (f" with {code(clip(error, 200))}." if error else ".")


def _what_ran(run: Run) -> str:
    """The same however it was launched, and however much it printed."""
    return re.sub(r" -(?:[vqxs]+|-verbose|-quiet|count=1)(?=\s|$)", "", re.sub(f"^{RUNNER}", "", bare(run.command)))


def _cause(dialogue: Dialogue, first: int, last: int) -> str:
    """The last explanation that the agent gave before its last edit."""
    for index in range(min(last, len(dialogue.steps) - 1), first - 1, -1):
        for passage in dialogue.passages(index):
            said = prose.sentences(prose.without_opener(passage.text))
            for number, sentence in enumerate(said):
                statement = prose.without_preface(sentence)
                is_clear = _EXPLAINS.search(sentence) and not prose.dangles(statement) and prose.length(statement) > 30
                if is_clear and (cause := prose.settled_start(" ".join([statement, *said[number + 1 :]]), 400)):
                    return cause
    return ""


def _cure(dialogue: Dialogue, failed: Run, passed: Run, edits: list[FileChange], setup: list[Run]) -> str:
    """Completes "It passed ...". Empty if nothing was changed, as with a flaky test."""
    if files := _files(edits):
        named = ", ".join(map(code, files[:_MAX_FILES])) + (" and other files" if len(files) > _MAX_FILES else "")
        return f"after a change to {named}{_replacement(dialogue, edits[0]) if len(edits) == 1 else ''}"
    if setup:
        return f"after {code(clip(setup[-1].command, 100))}"
    if _launcher(passed) != _launcher(failed):
        return f"when run as {code(clip(passed.command, 140))}"
    return ""


def _launcher(run: Run) -> str:
    return run.command.partition(_what_ran(run).partition(" ")[0])[0]


def _replacement(dialogue: Dialogue, change: FileChange) -> str:
    """What a small edit did."""
    gone, come = (one_line(dialogue.text(text)) for text in (change.removed, change.added))
    if _HOLDS_SECRETS.search(change.paths[0]) or not (gone or come) or max(len(gone), len(come)) > 200:
        return ""
    if gone and come:
        return f", where {code(gone)} became {code(come)}"
    return f", which gained {code(come)}" if come else f", which lost {code(gone)}"
