"""What the agent explained along the way: what it chose and why, what did not help, and what it warned of."""

from collections.abc import Iterator

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue, mentions
from compact.wiki.extraction.dialogue import Dialogue, Turn
from compact.wiki.extraction.prose import Passage
from compact.wiki.findings import Finding, Label
from compact.wiki.words import fold

_MOST: dict[Label, int] = {"decision": 5, "dead-end": 3, "fact": 3}
_MAX_CHARS = 650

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
    ^reverted\b.*\bbecause | 行不通 | 试[过了].*(?:没有?用|无效|不行) | 没有效果
""")
_WARNING = cue(r"""
    (?:one |a |known )*(?:gotcha|caveat|heads-up|limitation|pitfall)s?[\w ]{0,20}: | worth knowing | be aware that
    note that | (?:需要|值得)注意
""")
_ANY_TRIAL = "t help|t fix|t work|dead|ruled|no effect|no differ|tried|attempt|revert|试|行不通|效果"
_ANY_CHOICE = (
    "chose|deci|opted|went with|settled|deliberate|intention|purpose|by design|pinned|t use|we use|picked|avoided"
    "|kept|made|instead of|rather than|in favo|, not|choices|trade|意|决|选择|最终|避免|而|代替|取舍"
)
_ANY_WARNING = "gotcha|caveat|heads-up|limitation|pitfall|worth know|be aware|note that|注意"
_NOT_YET_TRUE = cue(
    r"plan | options? | propos\w+ | next | suggest\w* | recommend\w* | would | could | if | 建议 | 方案"
)


def findings(dialogue: Dialogue) -> Iterator[Finding]:
    """The best of each label. What is said late has outlived more corrections."""
    scored: list[tuple[float, Finding]] = []
    for turn in (turn for turn in dialogue.turns if not dialogue.is_disputed(turn.answer)):
        for index in range(turn.first, turn.answer + 1):
            is_telling = mentions(dialogue.steps[index].text, f"{_ANY_TRIAL}|{_ANY_CHOICE}|{_ANY_WARNING}")
            for passage in dialogue.passages(index) if is_telling else ():
                if not _NOT_YET_TRUE.search(passage.heading) and (found := _lesson(dialogue, turn, index, passage)):
                    label, statement = found
                    source = dialogue.source(index, "agent-claimed", dialogue.quote(index, statement))
                    names = min(len(prose.anchors(statement)), 3)
                    score = names / 2 + index / len(dialogue.steps)
                    finding = Finding(label=label, title=prose.headline(statement), statement=statement, source=source)
                    scored.append((score, finding))
    best = [finding for _, finding in sorted(scored, key=lambda pair: -pair[0])]
    for label, most in _MOST.items():
        yield from [finding for finding in best if finding.label == label][:most]


def _lesson(dialogue: Dialogue, turn: Turn, index: int, passage: Passage) -> tuple[Label, str] | None:
    whole = prose.words_only(passage.text)
    is_listed = bool(_DECISIONS.search(fold(passage.heading)))
    is_answer = index == turn.answer or "★ Insight" in dialogue.steps[index].text
    # A choice is taken only from a turn that acted. Otherwise it is an offer, which the user may turn down.
    has_acted = turn.changes and (is_answer or dialogue.changes_in(index - 1, index))
    may_decide = has_acted or (is_answer and _CHOICE.match(whole.removeprefix("I ")))
    if index == turn.answer and _WARNING.match(fold(passage.text)):
        warning = prose.around(prose.told(passage.text), 0, _MAX_CHARS)
        if (names := prose.anchors(warning)) and not dialogue.has_overtaken(index, names):
            return None if prose.is_about_the_chores(warning) else ("fact", warning)
    if not (mentions(whole, _ANY_TRIAL) or (may_decide and (is_listed or mentions(whole, _ANY_CHOICE)))):
        return None
    said = prose.told(passage.text)
    for number, sentence in enumerate(said):
        words = prose.words_only(sentence)
        is_dead_end = _DEAD_END.search(words)
        statement = prose.around(said, number, _MAX_CHARS)
        is_decision = may_decide and ((is_listed and prose.REASON.search(words)) or _is_decision(words, statement))
        if (is_dead_end or is_decision) and prose.length(statement) >= 50 and not prose.is_about_the_chores(statement):
            if is_dead_end:
                return "dead-end", statement
            if not dialogue.has_overtaken(turn.answer, prose.anchors(statement)):
                return "decision", statement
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
