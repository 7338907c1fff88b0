"""What the agent explained along the way: what it chose and why, what did not help, and how things work."""

from collections.abc import Iterator

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue, Turn
from compact.wiki.extraction.prose import Passage
from compact.wiki.findings import Finding, Label
from compact.wiki.words import fold

_MOST: dict[Label, int] = {"decision": 5, "dead-end": 3, "fact": 4}
_MAX_CHARS = 650
_SUBJECT_CHARS = 100

_CHOICE = cue(r"""
    chose | decided | opted | went with | settled on | deliberately | intentionally | on purpose | by design | pinned
    ^(?:did(?:n't| not)|we) use | ^picked | ^avoided | ^(?:kept|made)(?= .*\bX\b.* (?:because|so that) ) | 刻意 | 故意
    (?:决定|选择|最终)(?:[使采改]?用|不) | 为了避免
""")
_DECISIONS = cue("decisions? | design choices | trade-?offs | 决[定策] | 取舍")
_ALTERNATIVE = cue(r"instead of | rather than | in favou?r of | , not(?! because) | 而不是 | 而是 | 代替")
_WHY = cue(rf"{prose.REASON.pattern} | , as(?! well) | ; .* would | (?<=\w{{4}}): \w+ \w+ | 原因是 | 为了")
_DEAD_END = cue(r"""
    (?:did|does)(?: not|n't) (?:help|fix) | (?:^\w+ing|approach|attempt)\b.*(?: not|n't) work | dead.end | ruled out
    (?:had|made) no (?:effect|difference) | (?:tried|attempted|first attempt)\b.{5,150}(?:\bbut|; \w+)
    ^reverted\b.*\b(?:back to|because) | 行不通 | 试[过了].*(?:没有?用|无效|不行) | 没有效果
""")
_WARNING = cue(r"""
    (?:one |a |key |known )*(?:gotcha|caveat|catch|heads-up|limitation|pitfall)s?[\w ]{0,20}: | note(?: that|:)
    worth (?:knowing|noting) | (?:be aware|keep in mind) that | (?:需要|值得)?注意
""")
_MAP = cue(r"lives? in | entry ?point | (?:is|are) (?:defined|stored|configured|implemented|generated) (?:in|by|from)")
_NEW_BEHAVIOUR = cue(
    r"(?:now (?!pass)(?:\w+ly )?(?:\w+s|\w+ed)|again)\b.*\b(?:instead of|rather than|so|only|no longer)"
)
_TESTING = cue("tests? | coverage")
_NOT_YET_TRUE = cue(r"""
    plan | options? | propos\w+ | next | suggest\w* | recommend\w* | todo | would | could | should | if | either
    possib\w+ | theor\w+ | hypothes\w+ | findings? | review | verif\w+ | tests? | validation | steps? | 建议 | 方案
""")
_WORK_REPORT = cue(r"""
    \w+ed | add | use | make | keep | run | set | drop | move | remove | update | create | replace | change | check
    fix | built | ran | kept | left | made | wrote | new | all | high | medium | low | P\d | problem | solution | files
    a (?:tiny|small|quick) | `\w+` helper | coverage | the [\w ]{0,20}tests? | .*`Test\w+`
""")


def findings(reading: Dialogue) -> Iterator[Finding]:
    """The best of each label. What is said late has outlived more corrections."""
    scored: list[tuple[float, Finding]] = []
    for turn in (turn for turn in reading.turns if not reading.is_disputed(turn.answer)):
        for index in range(turn.first, turn.answer + 1):
            for passage in reading.passages(index):
                if not _NOT_YET_TRUE.search(passage.heading) and (found := _lesson(reading, turn, index, passage)):
                    label, statement = found
                    source = reading.source(index, "agent-claimed", reading.quote(index, statement))
                    names = min(len(prose.anchors(statement)), 3)
                    score = bool(_MAP.search(statement)) + names / 2 + index / len(reading.steps)
                    finding = Finding(label=label, title=prose.headline(statement), statement=statement, source=source)
                    scored.append((score, finding))
    best = [finding for _, finding in sorted(scored, key=lambda pair: -pair[0])]
    for label, most in _MOST.items():
        yield from [finding for finding in best if finding.label == label][:most]


def _lesson(reading: Dialogue, turn: Turn, index: int, passage: Passage) -> tuple[Label, str] | None:
    said = prose.told(passage.text)
    typed = prose.sentences(prose.without_opener(passage.text))
    is_answer = index == turn.answer or "★ Insight" in reading.steps[index].text
    for number, sentence in enumerate(said):
        statement = prose.around(said, number, _MAX_CHARS)
        if prose.length(statement) < 50 or prose.is_about_the_chores(statement):
            continue
        words, names = prose.words_only(sentence), prose.anchors(statement)
        if _DEAD_END.search(words):
            return "dead-end", statement
        if not is_answer and not any(change.index == index for change in turn.changes):
            continue
        is_taken = turn.changes or _CHOICE.match(words)
        is_listed = _DECISIONS.search(fold(passage.heading)) and prose.REASON.search(words)
        if is_taken and (is_listed or _is_decision(words, statement)) and not reading.has_overtaken(turn.answer, names):
            return "decision", statement
        is_warning = names and _WARNING.match(fold(typed[number]))
        is_fact = is_answer and (is_warning or (not number and _is_description(statement, turn)))
        if is_fact and not reading.has_overtaken(index, names):
            return "fact", statement
    return None


def _is_decision(words: str, statement: str) -> bool:
    """A choice that is called one may give its reason in the next sentence."""
    if _CHOICE.search(words):
        return bool(
            _WHY.search(prose.words_only(statement)) or (_CHOICE.match(words) and len(prose.sentences(statement)) > 1)
        )
    # Before the reason, the alternative is what was not chosen. After it, it is part of the reason.
    alternative = _ALTERNATIVE.search(words)
    return bool(alternative and _WHY.search(words, alternative.end()))


def _is_description(statement: str, turn: Turn) -> bool:
    words = prose.words_only(statement)
    is_whole = prose.length(statement) >= 100 and statement.endswith((".", "。"))
    is_telling = (
        _MAP.search(words)
        or (prose.REASON.search(words) and prose.TRAP.search(words))
        or (turn.changes and _NEW_BEHAVIOUR.search(words) and not _TESTING.search(words))
    )
    # What is said of a defect while it is being hunted is a hypothesis. The diagnosis is taken elsewhere.
    is_hunted = not turn.changes and prose.DEFECT.search(words)
    is_named = prose.anchors(statement[:_SUBJECT_CHARS])
    return bool(is_whole and is_named and is_telling and not is_hunted and not _WORK_REPORT.match(statement))
