"""Commit messages and pull requests that say why. They were written for a reader who was not there, as findings are."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

from compact.history.tools import command_of
from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.reading import Reading
from compact.wiki.findings import Finding
from compact.wiki.markup import one_line
from compact.wiki.words import fold

_MAX_MESSAGES = 10
_MAX_PER_SCOPE = 2
_MAX_BODY_CHARS = 1_000
_PUBLISHING = re.compile(r"\bgit (?:-[Cc] \S+ )*commit\b|\bgh pr create\b")
_HEREDOC = re.compile(r"""(?s)(?:"\$\(cat )?<<-?\s*['"]?(\w+)['"]?[^\n]*\n(.*?)\n\s*\1\b""")
_TEXT_OPTION = re.compile(r"""(?s)\s(?:-a?m|--message|--title|--body)[ =]("(?:[^"\\]|\\.)*"|'[^']*')""")
_PREFIX = re.compile(r"(?i)(?:fix|feat|refactor|perf|build|ci)(?:\(([^)]*)\))?!?: ")
_CHORE = cue(r"""
    ^(?:docs?|tests?|chore|style|wip|bump|release|merge|revert|cover|pin remaining|simplify|milestone) | nits? | typos?
    comments? | lint | gofmt | (?:add|update|fix|repair)\b.*\btests? | clean ?up | tidy | polish
""")
# Such a subject says why the commit was made, not what it is about.
_ANSWER_TO_REVIEW = cue("review | feedback | follow-?ups? | findings")
_DEFECT = cue(r"""
    fail(?:ed|s|ing) | broke\w* | crash\w* | bug | race | leak\w* | regress\w* | silently | wrong\w* | incorrect\w*
    reject(?:ed|s) | dropped | missed | never | hang\w* | caus(?:ed|ing) | 失败 | 错误 | 导致
""")
_ASIDE = cue(r"""
    co-authored-by | signed-off-by | generated with | refs?:? # | closes | fixes # | [\w-]+: \S+$ | \[[ x]\]
    tests? | test plan | testing | verif\w+ | validation | (?:adds?|new) (?:a )?(?:\w+ )?tests?
""")
_WHO_NOTICED = cue(r"[\w ]{0,20}(?:review|bugbot)[\w ]{0,24}?(?:flagged (?:that|this[\w ]* —)|:)\s*")


def findings(reading: Reading) -> Iterator[Finding]:
    found: dict[str, Finding] = {}
    for index, call in reading.calls:
        command = command_of(call)
        if call.result and not call.result.is_error and (publishing := _PUBLISHING.search(command)):
            subject, _, body = reading.text(_message(command[publishing.end() :])).strip().partition("\n")
            if finding := _finding(reading, index, subject, body):
                found[finding.title] = finding
    # A long row of commits to one part is that part being polished.
    seen = Counter[str]()
    for title, finding in list(found.items())[:_MAX_MESSAGES]:
        seen[scope := title.partition(": ")[0]] += 1
        if seen[scope] <= _MAX_PER_SCOPE:
            yield finding


def _message(arguments: str) -> str:
    heredoc = _HEREDOC.search(arguments)
    if heredoc and re.search(r"&& (?:git|gh) ", arguments[: heredoc.start()]):
        heredoc = None
    options = re.split(r"&& (?:git|gh) ", arguments[: heredoc.start() if heredoc else None])[0]
    quoted = [shlex.split(text)[0].replace("\\`", "`") for text in _TEXT_OPTION.findall(options)]
    return "\n\n".join([*quoted, heredoc[2] if heredoc else ""]).replace("\\n", "\n")


def _finding(reading: Reading, index: int, subject: str, body: str) -> Finding | None:
    kept = list(_substance(body))
    text = fold(" ".join(passage.text for passage in kept))
    if not kept or _CHORE.search(subject) or prose.length(text) < 60:
        return None
    is_fix = re.match(r"(?i)fix|修", subject) or (not kept[0].depth and _DEFECT.search(fold(kept[0].text)))
    is_change_log = all(passage.depth for passage in kept) and len(kept) > 4
    says_why = prose.REASON.search(text) or (is_fix and _DEFECT.search(text))
    says_what = not kept[0].depth and prose.length(kept[0].text) >= 150 and prose.anchors(text)
    if is_change_log or not (says_why or says_what):
        return None
    title = one_line(re.sub(r" \([^)]*[\d-][^)]*\)$", "", subject))
    if prefix := _PREFIX.match(title):
        title = f"{prefix[1]}: {title[prefix.end() :]}" if prefix[1] else prose.capitalised(title[prefix.end() :])
    if _ANSWER_TO_REVIEW.search(subject):
        if not (prose.REASON.search(kept[0].text) or _DEFECT.search(kept[0].text)) or kept[0].text.endswith(":"):
            return None
        title, kept = prose.headline(kept[0].text), kept[:1]
    return Finding(
        label="fix" if is_fix and not re.match(r"(?i)feat|add\b", subject) else "decision" if says_why else "fact",
        title=title,
        statement=prose.joined(kept),
        source=reading.source(index, "agent-claimed", f"{subject} … {prose.sentences(kept[0].text)[0]}"),
    )


def _substance(body: str) -> Iterator[prose.Passage]:
    # In a commit message a star is more often a glob than emphasis.
    room = _MAX_BODY_CHARS
    for passage in prose.passages(re.sub(r"`[^`\n]*`|(__|(?<=[/._])\*|\*(?=[./]))", _escaped, body)):
        if _ASIDE.match(passage.text) or _ASIDE.match(passage.heading):
            continue
        text = passage.text[noticed.end() :] if (noticed := _WHO_NOTICED.match(passage.text)) else passage.text
        if (room := room - len(text)) < 0:
            return
        if text:
            yield prose.Passage(prose.capitalised(text), depth=passage.depth)


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"\\{char}" for char in found[1]) if found[1] else found[0]
