"""Commit messages and pull requests that say why. They were written for a reader who was not there, as findings are."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from compact.history.steps import ToolCall
from compact.history.tools import command_of
from compact.wiki.claims import claim_of
from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.findings import Finding
from compact.wiki.markup import one_line
from compact.wiki.words import fold

PULL_REQUEST = "Pull request"
_MOST_READ = 60
_MAX_MESSAGES = 10
_MAX_PER_SCOPE = 2
_MAX_BODY_CHARS = 2_000
_PUBLISHING = re.compile(r"\bgit (?:-[Cc] \S+ )*commit\b|\bgh pr create\b")
_HEREDOC = re.compile(r"""(?s)(?:"\$\(cat )?<<-?\s*['"]?(\w+)['"]?[^\n]*\n(.*?)\n\s*\1\b""")
_TEXT_OPTION = re.compile(r"""(?s)\s(?:-a?m|--message|--title|--body)[ =]("(?:[^"\\]|\\.)*"|'[^']*')""")
_PREFIX = re.compile(r"(?i)(?:fix|feat|refactor|perf|build|ci)(?:\(([^)]*)\))?!?: ")
_CHORE = cue(r"""
    ^(?:docs?|tests?|chore|style|wip|bump|release|merge|revert|cover|pin remaining|simplify|milestone) | nits? | typos?
    comments? | lint | gofmt | (?:add|update|fix|repair)\b.*\btests? | clean ?up | tidy | polish
    (?:drop|remove)\b.*\b(?:unused|dead|deleted|stale|leftover)
""")
# Such a subject says why the commit was made, not what it is about.
_ANSWER_TO_REVIEW = cue("review | feedback | follow-?ups? | findings")
_AGAINST_WHAT = cue(
    r"instead of | rather than | no longer | previously | used to | replac\w+ .{3,60} with | 而不是 | 原本"
)
_CORRECTS = cue("fix | correct | revert | 修")
_TAKES_BACK = cue("revert | remove | drop")
_ADDS = cue(r"(?:feat\S* )?(?:add|introduce)")
_UNRELIABLE = cue(r"flak\w+ | leak\w* | race | intermittent\w*")
_PROVISIONAL = cue("first (?:cut|pass|step) | follow-?up commits? | for now | temporar\\w+ | 暂时")
_ASIDE = cue(r"""
    co-authored-by | signed-off-by | generated with | refs?:? # | closes | fixes # | [\w-]+: \S+$ | \[[ x]\]
    tests? | test plan | testing | verif\w+ | validation | (?:adds?|new) (?:a )?(?:\w+ )?tests?
""")
_ON_THE_SIDE = cue(r"also | plus | (?:the|an?) (?:\w+ ){0,2}tests?")
_WHO_NOTICED = cue(r"[\w ]{0,20}(?:review|bugbot)[\w ]{0,24}?(?:flagged (?:that|this[\w ]* —)|:)\s*")


def findings(dialogue: Dialogue) -> Iterator[Finding]:
    found: dict[str, Finding] = {}
    subjects: list[str] = []
    for index, call in dialogue.calls:
        for _, message in messages_of(call)[:1] if len(subjects) < _MOST_READ else ():
            subject, _, body = dialogue.text(message).strip().partition("\n")
            if _CORRECTS.match(subject):
                found = {title: one for title, one in found.items() if not _is_revised(one, f"{subject} {body}")}
            if tried := next((one for one in reversed(subjects) if _takes_back(subject, one)), ""):
                found = {title: one for title, one in found.items() if not one.source.quote.startswith(tried)}
                yield from _dead_end(dialogue, index, tried, subject, body)
            elif finding := _finding(dialogue, index, subject, body):
                found[finding.title] = finding
            subjects.append(subject)
    # A long row of commits to one part is that part being polished.
    seen = Counter[str]()
    for title, finding in list(found.items())[:_MAX_MESSAGES]:
        seen[scope := title.partition(": ")[0]] += 1
        if seen[scope] <= _MAX_PER_SCOPE:
            yield finding


def messages_of(call: ToolCall) -> list[tuple[str, str]]:
    """Of the commits and pull requests that a call made, each after what it is."""
    command = command_of(call)
    if not call.result or call.result.is_error or not ("commit" in command or "pr create" in command):
        return []
    starts = [*_PUBLISHING.finditer(command)][:5]
    made = (
        (PULL_REQUEST if "pr create" in start[0] else "Commit", _message(command[start.end() :])) for start in starts
    )
    return [(what, message) for what, message in made if message.strip()]


def _takes_back(subject: str, earlier: str) -> bool:
    if not (_TAKES_BACK.match(subject) and _ADDS.match(earlier)):
        return False
    return len(claim_of(subject).words & claim_of(earlier).words) > 2


def _dead_end(dialogue: Dialogue, index: int, tried: str, subject: str, body: str) -> Iterator[Finding]:
    if why := prose.joined(list(_substance(body))):
        source = dialogue.source(index, "agent-claimed", subject)
        statement = f"“{tried}” was committed, and taken back in the same session.\n\n{why}"
        yield Finding(label="dead-end", title=subject, statement=statement, source=source, gist=tried)


def _is_revised(earlier: Finding, correction: str) -> bool:
    """A design is in doubt once a later commit corrects several of the things that it names."""
    names = prose.anchors(earlier.statement)
    return earlier.label == "decision" and sum(name in correction for name in names) > max(len(names) / 4, 1)


def _message(arguments: str) -> str:
    heredoc = _HEREDOC.search(arguments)
    if heredoc and re.search(r"&& (?:git|gh) ", arguments[: heredoc.start()]):
        heredoc = None
    options = re.split(r"&& (?:git|gh) ", arguments[: heredoc.start() if heredoc else None])[0]
    quoted = [shlex.split(text)[0].replace("\\`", "`") for text in _TEXT_OPTION.findall(options)]
    return "\n\n".join([*quoted, heredoc[2] if heredoc else ""]).replace("\\n", "\n")


def _finding(dialogue: Dialogue, index: int, subject: str, body: str) -> Finding | None:
    kept = list(_substance(body))
    kept[1:] = takewhile(lambda detail: not _ON_THE_SIDE.match(detail.text), kept[1:])
    # The opening tells the problem, which stays true. The details may hold values that were changed afterwards.
    kept[2:] = takewhile(lambda detail: not _has_old_value(dialogue, index, detail.text), kept[2:])
    text = fold(" ".join(passage.text for passage in kept))
    # A flaky or leaking test is a trap for the next person, although its cure is a chore.
    is_chore = _CHORE.search(subject) and not _UNRELIABLE.search(f"{subject} {text[:300]}")
    if not kept or is_chore or prose.length(text) < 60:
        return None
    is_fix = re.match(r"(?i)(?:\S+: )?(?:fix|修)", subject) or (
        not kept[0].depth and prose.DEFECT.search(fold(kept[0].text))
    )
    is_change_log = all(passage.depth for passage in kept) and len(kept) > 4
    is_against = _AGAINST_WHAT.search(text) or (is_fix and prose.DEFECT.search(text))
    is_called_for = prose.REASON.search(text) and (is_fix or prose.SYMPTOM.search(text))
    says_why = prose.gives_cause(text) or is_against or is_called_for
    goes_on = prose.dangles(text) and not text.startswith("This")
    if is_change_log or goes_on or not says_why or _PROVISIONAL.search(text):
        return None
    title = one_line(re.sub(r" \([^)]*[\d-][^)]*\)$", "", subject))
    if prefix := _PREFIX.match(title):
        title = f"{prefix[1]}: {title[prefix.end() :]}" if prefix[1] else prose.capitalised(title[prefix.end() :])
    if _ANSWER_TO_REVIEW.search(subject):
        if not any(hint.search(kept[0].text) for hint in (prose.REASON, prose.DEFECT, _AGAINST_WHAT)) or kept[
            0
        ].text.endswith(":"):
            return None
        title, kept = prose.headline(kept[0].text), kept[:1]
    return Finding(
        label="fix" if is_fix and not re.match(r"(?i)feat|add\b", subject) else "decision",
        title=title,
        statement=prose.joined(kept),
        source=dialogue.source(index, "agent-claimed", f"{subject} … {prose.sentences(kept[0].text)[0]}"),
    )


def _has_old_value(dialogue: Dialogue, index: int, text: str) -> bool:
    """Whether a later edit took out a line that holds one of its names and one of its numbers."""
    names, numbers = prose.anchors(text), _numbers(text)
    later = dialogue.changes_in(index, len(dialogue.steps)) if names and numbers else []
    lines = (line for change in later for line in change.removed.splitlines())
    return any(any(name in line for name in names) and numbers & _numbers(line) for line in lines)


def _numbers(text: str) -> set[str]:
    return {re.sub("[,_]", "", number) for number in re.findall(r"\b\d[\d,_]*\d\b", text)}


def _substance(body: str) -> Iterator[prose.Passage]:
    # In a commit message a star is more often a glob than emphasis.
    room = _MAX_BODY_CHARS
    for passage in prose.passages(re.sub(r"`[^`\n]*`|(__|(?<=[/_])\*|(?<=\.)\*(?!\*)|\*(?=[./]))", _escaped, body)):
        if _ASIDE.match(passage.text) or _ASIDE.match(passage.heading):
            continue
        text = passage.text[noticed.end() :] if (noticed := _WHO_NOTICED.match(passage.text)) else passage.text
        if (room := room - len(text)) < 0:
            yield prose.Passage("The message goes on.")
            return
        if text:
            yield prose.Passage(prose.capitalised(text), depth=passage.depth)


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"\\{char}" for char in found[1]) if found[1] else found[0]
