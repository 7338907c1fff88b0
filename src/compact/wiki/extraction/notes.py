"""What the agent wrote down for whoever comes next: notes for agents, comments that say why, and approved plans."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.reading import OPENING, Change, Reading
from compact.wiki.findings import Finding
from compact.wiki.markup import code, one_line
from compact.wiki.words import fold

_MAX_NOTES = 3
_MAX_COMMENTS = 2
_MAX_CHARS = 700
_NOTES_FILE = re.compile(
    r"(?i)(?:^|/)(?:CLAUDE|AGENTS|GEMINI|KNOWN[\w-]*|TROUBLESHOOTING)\.md$|/memory/(?!MEMORY)[^/]+\.md$"
)
_COMMENT = re.compile(r"(?m)(?:^[ \t]*(?://+|#) \S.*\n){2,}")
_COMMENT_MARK = re.compile(r"(?m)^[ \t]*(?://+|#) ")
_APPROVED_PLAN = "Implement the following plan:"
_WHY_HEADING = cue("^(?:context|problem|motivation|background|overview|goal|solution|approach|背景|目标)$")


def findings(reading: Reading) -> Iterator[Finding]:
    for finder, most in ((_notes, _MAX_NOTES), (_comments, _MAX_COMMENTS)):
        found = {finding.title: finding for change in reading.changes for finding in finder(reading, change)}
        yield from sorted(found.values(), key=_worth, reverse=True)[:most]
    yield from _plans(reading)


def _notes(reading: Reading, change: Change) -> Iterator[Finding]:
    """Facts, even where they read like rules: the agent wrote them."""
    if len(change.paths) == 1 and _NOTES_FILE.search(change.paths[0]):
        added = re.sub(r"(?s)\A---\n.*?\n---\n", "", change.added)
        for passage in prose.passages(reading.text(added)):
            text = prose.capitalised(prose.settled_start(prose.without_preface(passage.text), _MAX_CHARS))
            is_telling = prose.anchors(text) and (prose.TRAP.search(fold(text)) or prose.REASON.search(fold(text)))
            if is_telling and prose.length(text) >= 110 and not prose.dangles(text) and _lasted(reading, change, text):
                title = passage.lead if prose.length(passage.lead) > 30 else prose.headline(text)
                source = reading.source(change.index, "agent-claimed", prose.sentences(text)[0])
                yield Finding(label="fact", title=title, statement=text, source=source)


def _comments(reading: Reading, change: Change) -> Iterator[Finding]:
    path = change.paths[0]
    if len(change.paths) > 1 or path.endswith(".md") or prose.is_test_file(path):
        return
    for block in _COMMENT.finditer(reading.text(change.added) + "\n"):
        text = one_line(_COMMENT_MARK.sub("", block[0]))
        words = prose.words_only(text)
        is_telling = prose.REASON.search(words) and prose.TRAP.search(words) and prose.anchors(text)
        is_whole = (
            prose.length(text) >= 150 and text == prose.settled_start(text, _MAX_CHARS) and text.endswith((".", "。"))
        )
        if is_telling and is_whole and not prose.dangles(text) and _lasted(reading, change, text):
            yield Finding(
                label="fact",
                title=f"{code(name := PurePosixPath(path).name)}: {prose.headline(text, 105 - len(name))}",
                statement=f"In {code(path)}: {text}",
                source=reading.source(change.index, "agent-claimed", prose.sentences(text)[0]),
            )


def _lasted(reading: Reading, change: Change, text: str) -> bool:
    """Whether no later edit took it out again."""
    whole = one_line(text.replace("`", ""))
    later = (other.removed for other in reading.changes if other.index > change.index and other.paths == change.paths)
    lines = (one_line(re.sub(r"^\W+|[`*]", "", line)) for removed in later for line in removed.splitlines())
    return not any(len(line) > 30 and line[:60] in whole for line in lines)


def _worth(finding: Finding) -> int:
    words = prose.words_only(finding.statement)
    return (
        len(prose.REASON.findall(words))
        + len(prose.TRAP.findall(words))
        + min(len(prose.anchors(finding.statement)), 3)
    )


def _plans(reading: Reading) -> Iterator[Finding]:
    """Only plans that the user let through, and that were then worked on."""
    plans = [
        (index, str(call.input.get("plan", "")))
        for index, call in reading.calls
        if call.name == "ExitPlanMode" and call.result and not call.result.is_error
    ]
    if (request := reading.history.first_request) and request.text.startswith(_APPROVED_PLAN):
        plans.append((OPENING, request.text))
    for index, plan in plans:
        text = reading.text(plan)
        title = re.search(r"(?m)^#{1,2} (?:Plan: )?(.+)", text)
        why = [passage for passage in prose.passages(text) if _WHY_HEADING.search(fold(passage.heading))][:3]
        statement = prose.joined([passage for passage in why if len(passage.text) <= _MAX_CHARS and not passage.depth])
        if title and prose.length(statement) >= 110 and any(change.index > index for change in reading.changes):
            source = reading.source(index, "agent-claimed", title[0].lstrip("# "))
            yield Finding(
                label="decision", title=title[1], statement=f"From the approved plan: {statement}", source=source
            )
