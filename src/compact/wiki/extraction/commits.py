"""Commit messages that say why. They were written for a reader who was not there, which is what a finding needs."""

import re
import shlex
from collections.abc import Iterator

from compact.history.tools import command_of
from compact.wiki.extraction import prose
from compact.wiki.extraction.reading import Reading
from compact.wiki.findings import Finding
from compact.wiki.markup import one_line
from compact.wiki.words import fold

_MAX_COMMITS = 8
_MAX_BODY_CHARS = 900
_COMMIT = re.compile(r"\bgit (?:-[Cc] \S+ )*commit\b")
_HEREDOC = re.compile(r"[^\n]*<<-?\s*['\"]?(\w+)['\"]?[^\n]*\n(.*?)\n\s*\1\b", re.DOTALL)
_MESSAGE_OPTION = re.compile(r"""\s(?:-a?m|--message)[ =]("(?:[^"\\]|\\.)*"|'[^']*')""", re.DOTALL)
_KIND = re.compile(r"(\w+)(?:\(([^)]*)\))?!?: ")
_CHORE = re.compile(
    r"(?i)^(?:docs?|tests?|chore|style|wip|bump|release|merge|revert)\b|\b(?:review|feedback|follow-?ups?|nits?|typos?|comments?|lint|gofmt|tests?|coverage|clean ?up|tidy)\b"
)
_DEFECT = re.compile(
    r"(?i)\b(?:fail(?:ed|s|ing)|broke\w*|crash\w*|bug|race|leak\w*|regress\w*|silently|wrong\w*|incorrect\w*|rejected|dropped|"
    r"missed|never|hang\w*|caus(?:ed|ing))\b|失败|错误|导致"
)
_ASIDE = re.compile(
    r"(?i)(?:co-authored-by|signed-off-by|generated with|🤖|refs?\b|closes|fixes #|tests?\b|verified|adds? (?:a )?(?:\w+ )?tests?|[\w-]+: \S+$)"
)


def findings(reading: Reading) -> Iterator[Finding]:
    found: dict[str, Finding] = {}
    for index, step in enumerate(reading.steps):
        for call in step.calls:
            command = command_of(call)
            if call.result and not call.result.is_error and (commit := _COMMIT.search(command)):
                subject, _, body = reading.text(_message(command[commit.end() :])).strip().partition("\n")
                if finding := _finding(reading, index, subject, body):
                    found[finding.title] = finding
    yield from list(found.values())[:_MAX_COMMITS]


def _message(arguments: str) -> str:
    if heredoc := _HEREDOC.match(arguments):
        return heredoc[2]
    quoted = _MESSAGE_OPTION.findall(arguments.partition(" && git ")[0])
    return "\n\n".join(shlex.split(text)[0].replace("\\`", "`") for text in quoted)


def _finding(reading: Reading, index: int, subject: str, body: str) -> Finding | None:
    kept: list[str] = []
    for passage in prose.passages(body.replace("__", r"\_\_").replace("*", r"\*").replace("\n\\* ", "\n- ")):
        if sum(map(len, kept)) + len(passage.text) > _MAX_BODY_CHARS:
            break
        if not _ASIDE.match(passage.text):
            kept.append(passage.text)
    while kept and kept[-1].endswith((":", "：")):
        kept.pop()
    text = fold(" ".join(kept))
    kind = _KIND.match(subject)
    is_fix = re.match(r"(?i)fix|修", subject) or _DEFECT.search(fold(kept[0] if kept else ""))
    says_why = prose.REASON.search(text) or (is_fix and _DEFECT.search(text))
    if _CHORE.search(subject) or not says_why or prose.length(text) < 60:
        return None
    title = one_line(re.sub(r" \([^)]*\d[^)]*\)$", "", subject))
    if kind and kind[1].lower() in ("fix", "feat", "refactor", "perf", "build", "ci"):
        title = f"{kind[2]}: {title[kind.end() :]}" if kind[2] else prose.capitalised(title[kind.end() :])
    return Finding(
        label="fix" if is_fix else "decision",
        title=title,
        statement="\n\n".join(kept),
        source=reading.source(index, "agent-claimed", subject),
    )
