"""What the agent explained in its answers: causes, choices, traps and what is still open."""

import re
from collections.abc import Iterator

from compact.wiki.extraction import prose
from compact.wiki.extraction.reading import Reading
from compact.wiki.findings import Finding, Label

_STEPS_PER_FINDING = 40
_FEWEST, _MOST = 2, 6
_MAX_STATEMENT_CHARS = 550
_MIN_SCORE = 4


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_PREFACE = _pattern(
    r"(?:(?:the )?(?:real |actual |underlying |key |main )?(?:root cause|cause|issue|problem|bug|catch|gotcha|caveat|takeaway|"
    r"insight|lesson|note|reason|important|decision|why)(?: (?:is|was)(?: that|:)|:)|note that|it turns out(?: that)?|"
    r"(?:根本原因|根因|原因|问题|注意)(?:是|在于|[:：]))\s*"
)
_CAUSE = _pattern(
    r"root cause|\b(?:issue|problem|bug|cause|culprit)(?: is| was|:)|caused by|\b(?:fail|crash|broke|break|hang)\w*\b.{0,60}\bbecause|根因|原因"
)
_CURE = _pattern(r"(?:the )?(?:fix|solution|workaround)(?: is| was|:)|fixed (?:it )?by|\bnow \w+s\b|修复|改为|改成")
_CHOICE = _pattern(
    r"\b(?:chose|decided|opted|went with|deliberately|intentionally|by design|on purpose)\b|刻意|决定|选择|故意"
)
_DEAD_END = _pattern(
    r"\b(?:tried|trying|attempt\w*|\w+ing)\b.{5,150}\b(?:did not|didn['’]t|does not|doesn['’]t) (?:work|help)|\bdead.end\b|\bruled out\b|行不通|试过.*(?:没用|无效|不行)"
)
_TRAP = _pattern(
    r"\b(?:only|never|always|must|cannot|can['’]t|requires?|silently|unless|(?:does|do|is|are)(?: not|n['’]t)|by default|defaults? to|"
    r"falls? back|ignores?|instead of|rather than)\b|只[有会能在]|不会|必须|不支持|默认|预设"
)
_OPEN = _pattern(
    r"open questions?|unresolved|(?:remains?|still) (?:unknown|unclear|unexplained)|known (?:issue|limitation)s?|未解决|待确认"
)
_NOT_YET_TRUE = _pattern(
    r"\b(?:plan|options?|propos\w+|next|suggest\w*|recommend\w*|todo|would|could|should|if|either|possib\w+|theor\w+|hypothes\w+|findings?|verif\w+|tests?|validation|steps?)\b|建议|方案"
)
_REPORT = _pattern(
    r"(?:\w+ed|add|use|make|keep|run|set|drop|move|remove|update|create|replace|change|check|fix|built|ran|kept|left|made|wrote|new|all|high|medium|low|P\d)\b|\W*\[?P\d|[^`]{0,40}\(new\)"
)
_OWN_CHOICE = re.compile(r"(?:I|We) (?=chose|decided|opted|went with|tried)")


def findings(reading: Reading) -> Iterator[Finding]:
    scored: list[tuple[float, Finding]] = []
    for index, step in enumerate(reading.steps):
        is_answer = not step.calls
        if prose.length(step.text) < 50 or not (is_answer or _CAUSE.search(step.text) or "★ Insight" in step.text):
            continue
        passages = prose.passages(reading.text(step.text))
        for number, passage in enumerate(passages):
            if _OPEN.search(f"{passage.heading} {passage.text[:80]}"):
                if index == len(reading.steps) - 1:
                    yield from _question(reading, index, passage)
            elif found := _explanation(reading, index, passage, passages[number + 1 : number + 4]):
                # What is said late has outlived more corrections.
                scored.append((found[0] + is_answer + index / len(reading.steps), found[1]))
    scored.sort(key=lambda pair: -pair[0])
    room = min(_FEWEST + len(reading.steps) // _STEPS_PER_FINDING, _MOST)
    yield from (finding for score, finding in scored[:room] if score >= _MIN_SCORE)


def _explanation(
    reading: Reading, index: int, passage: prose.Passage, later: list[prose.Passage]
) -> tuple[float, Finding] | None:
    said = prose.without_opener(passage.text)
    text = said[preface.end() :] if (preface := _PREFACE.match(said)) else said
    is_own_choice = _OWN_CHOICE.match(text)
    statement = prose.capitalised(prose.settled_start(_OWN_CHOICE.sub("", text, 1), _MAX_STATEMENT_CHARS))
    if prose.length(statement) < 60 or prose.dangles(statement) or _NOT_YET_TRUE.search(passage.heading):
        return None
    words, names = prose.words_only(statement), prose.anchors(statement)
    is_cause = _CAUSE.search(f"{passage.heading} {said[: len(said) - len(text)]} {words}")
    if not (is_own_choice or is_cause) and (_REPORT.match(statement) or not re.search(r"[.。)`]$", statement)):
        return None
    has_reason = prose.REASON.search(words)
    label: Label = "fact"
    if _DEAD_END.search(words):
        label = "dead-end"
    elif _CHOICE.search(words) and has_reason:
        label = "decision"
    elif is_cause and (cure := _cure(text[len(statement) :], statement, later)) is not None:
        label, statement = "fix", f"{statement}\n\n{cure}".strip()
    if not (names or label != "fact") or not (has_reason or is_cause or label != "fact"):
        return None
    score = (
        2 * bool(is_cause or label != "fact") + bool(has_reason) + bool(_TRAP.search(words)) + min(len(names), 3) / 2
    )
    source = reading.source(index, "agent-claimed", prose.sentences(said)[0])
    return score, Finding(label=label, title=prose.headline(statement), statement=statement, source=source)


def _cure(rest: str, statement: str, later: list[prose.Passage]) -> str | None:
    """Empty if the statement has it already, and None if none was given."""
    if _CURE.search(prose.words_only(statement)):
        return ""
    for text in (*prose.sentences(rest), *(passage.text for passage in later)):
        if _CURE.match(text) or re.match(r"I (?:fixed|changed|replaced|added|switched)\b", text):
            return prose.capitalised(prose.settled_start(text.removeprefix("I "), 300)) or None
    for passage in later:
        if re.fullmatch(r"(?i)(?:the )?(?:fix|solution):?", passage.heading):
            return prose.settled_start(passage.text, 300) or None
    return None


def _question(reading: Reading, index: int, passage: prose.Passage) -> Iterator[Finding]:
    """Only in a session's last answer is a question known to be still open."""
    text = re.sub(r"(?i)^(?:one |an )?open question(?: remains)?: ", "", passage.text)
    is_offer = prose.is_talk(text.replace("?", "."))
    if 40 <= prose.length(text) <= _MAX_STATEMENT_CHARS and not (is_offer or prose.dangles(text) or text.endswith(":")):
        source = reading.source(index, "agent-claimed", passage.text)
        yield Finding(
            label="question",
            title=prose.headline(prose.capitalised(text)),
            statement=prose.capitalised(text),
            source=source,
        )
