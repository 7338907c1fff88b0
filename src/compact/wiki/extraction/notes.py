"""What the agent wrote down for whoever comes next: manuals, comments that say why, and approved plans."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import OPENING, Change, Dialogue
from compact.wiki.findings import Finding
from compact.wiki.markup import code, one_line
from compact.wiki.words import fold

_MAX_NOTES = 3
_MAX_COMMENTS = 4
_MAX_CHARS = 700
_MANUAL = re.compile(
    r"(?i)(?:^|/)(?:CLAUDE|AGENTS|GEMINI|README|CONTRIBUTING|DEVELOPMENT|KNOWN[\w-]*|TROUBLESHOOTING)\.md$"
    r"|(?:^|/)docs/(?!.*(?:plan|todo|issue|review|memo|refactor|research)).+\.md$"
)
_FOR_AGENTS = re.compile(r"(?:CLAUDE|AGENTS|GEMINI)\.md$")
_COMMENT = re.compile(r"(?m)(?:^[ \t]*(?://+|#) \S.*\n){2,}")
_COMMENT_MARK = re.compile(r"(?m)^[ \t]*(?://+|#) ")
_WHAT_ELSE = cue("because | would | otherwise | deliberately | intentionally | to (?:avoid|prevent) | 否则 | 因为")
# A comment that describes the declaration under it is of no use without that.
_DESCRIBES_CODE = re.compile(r"[A-Z][a-z]+ed by |[a-z]+[A-Z]\w* [a-z]+s ")
_TROUBLE = cue("issues? | troubleshooting | limitations? | gotchas? | pitfalls?")
_APPROVED_PLAN = "Implement the following plan:"
_PROBLEM = cue("^(?:context|problem|motivation|background|背景)$")
_WHY_HEADING = cue(f"{_PROBLEM.pattern} | ^(?:overview|goal|solution|approach|目标)$")


def findings(reading: Dialogue) -> Iterator[Finding]:
    for finder, most in ((_notes, _MAX_NOTES), (_comments, _MAX_COMMENTS)):
        found = {finding.title: finding for change in reading.changes for finding in finder(reading, change)}
        yield from sorted(found.values(), key=_worth, reverse=True)[:most]
    yield from _plans(reading)


def _notes(reading: Dialogue, change: Change) -> Iterator[Finding]:
    """Facts, even where they read like rules: the agent wrote them."""
    if len(change.paths) > 1 or not _MANUAL.search(path := change.paths[0]):
        return
    for passage in prose.passages(reading.text(re.sub(r"(?s)\A---\n.*?\n---\n", "", change.written))):
        text = prose.written_start(prose.without_preface(passage.text), _MAX_CHARS)
        hints = (prose.TRAP, prose.REASON, prose.DEFECT)
        is_telling = _FOR_AGENTS.search(path) or any(hint.search(prose.words_only(text)) for hint in hints)
        has_subject = prose.anchors(text) or prose.DEFECT.search(text) or _TROUBLE.search(passage.heading)
        if is_telling and has_subject and prose.length(text) >= 120 and _lasted(reading, change, passage.text):
            # A heading of one word, such as "Notes", does not name a subject.
            heading = passage.heading.rstrip(":.")
            under = f"\n\nWritten in {code(PurePosixPath(path).name)}, under “{heading}”." if " " in heading else ""
            yield Finding(
                label="fact",
                title=passage.lead if prose.length(passage.lead) > 30 else prose.headline(text),
                statement=text + under,
                terms=(PurePosixPath(path).name,),
                source=reading.source(change.index, "agent-claimed", prose.sentences(text)[0]),
                gist=text,
            )


def _comments(reading: Dialogue, change: Change) -> Iterator[Finding]:
    path = change.paths[0]
    if len(change.paths) > 1 or path.endswith(".md") or prose.is_test_file(path):
        return
    for block in _COMMENT.finditer(reading.text(change.written) + "\n"):
        text = one_line(_COMMENT_MARK.sub("", block[0]))
        words = prose.words_only(text)
        is_telling = _WHAT_ELSE.search(words) or (prose.REASON.search(words) and prose.TRAP.search(words))
        is_whole = prose.length(text) >= 140 and text == prose.written_start(text, _MAX_CHARS)
        if is_telling and is_whole and not _DESCRIBES_CODE.match(text) and _lasted(reading, change, text):
            yield Finding(
                label="fact",
                title=f"{code(name := PurePosixPath(path).name)}: {prose.headline(text, 105 - len(name))}",
                statement=f"In {code(path)}: {text}",
                source=reading.source(change.index, "agent-claimed", prose.sentences(text)[0]),
            )


def _lasted(reading: Dialogue, change: Change, text: str) -> bool:
    """Whether this change wrote it, and no later edit took it out again."""
    later = (other.removed for other in reading.changes if other.index > change.index and other.paths == change.paths)
    return _shares_a_line(reading.text(change.added), text) and not _shares_a_line("\n".join(later), text)


def _shares_a_line(lines: str, text: str) -> bool:
    whole = one_line(re.sub("[`*]", "", text))
    plain = (one_line(re.sub(r"^\W+|[`*]", "", line)) for line in lines.splitlines())
    return any(len(line) > 30 and line[:60] in whole for line in plain)


def _worth(finding: Finding) -> int:
    words = prose.words_only(finding.statement)
    return (
        len(prose.REASON.findall(words))
        + len(prose.TRAP.findall(words))
        + min(len(prose.anchors(finding.statement)), 3)
    )


def _plans(reading: Dialogue) -> Iterator[Finding]:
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
        says_why = prose.REASON.search(fold(statement)) or any(_PROBLEM.search(fold(part.heading)) for part in why)
        is_whole = prose.length(statement) >= 110 and statement.startswith(why[0].text)
        if title and says_why and is_whole and any(change.index > index for change in reading.changes):
            source = reading.source(index, "agent-claimed", title[0].lstrip("# "))
            yield Finding(
                label="decision", title=title[1], statement=f"From the approved plan: {statement}", source=source
            )
