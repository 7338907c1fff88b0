"""What the agent explained to the user: what was wrong and what cured it, how things work, and what is still open."""

import re
from collections.abc import Iterator
from itertools import takewhile

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.prose import Passage
from compact.wiki.extraction.reading import Change, Reading, touch
from compact.wiki.findings import Finding, Label
from compact.wiki.markup import clip, code
from compact.wiki.words import fold

_MAX_DIAGNOSES = 5
_MAX_FACTS = 4
_MAX_PART_CHARS = 650
_MAX_FILES = 4
_SUBJECT_CHARS = 100

_ERROR = re.compile(r"\b(?:\w*(?:[Ee]rror|Exception)|fatal|panic|failed): [^\n]{8,}")
_CAUSE_HEADING = cue(
    r"root cause | what (?:was|went) (?:actually )?wrong | ^(?:the )?(?:cause|bug|problem|issue):?$ | 根因"
)
_ROOT_CAUSE = cue("root cause | 根因 | 根本原因")
_CAUSE = cue(r"""
    root cause(?::| is| was) | ^the (?:real |actual )?(?:issue|problem|bug|cause|culprit)(?: is| was|:) | caused by
    (?:fail|crash|broke|break|hang)\w*\b.{0,80}\bbecause | 根因 | 根本原因 | 原因是
""")
_CURE_HEADING = cue(r"^(?:the )?(?:fix|solution|workaround) | what (?:I )?changed | ^changes | 修复 | 修法")
_CURE = cue(
    r"(?:the )?(?:fix|solution|workaround)(?: is| was|:) | fixed (?:it )?by | I (?:fixed|changed|replaced|switched)"
)
_CHOICE = cue("""
    chose | decided | opted | went with | deliberately | intentionally | on purpose
    刻意 | 故意 | (?:决定|选择)(?:[使采改]?用|不)
""")
_OWN_ACT = re.compile(
    r"^(?:I|We) (?=chose|decided|opted|went with|tried|deliberately|intentionally)|^我们?(?=决定|选择|试)"
)
_DEAD_END = cue(r"""
    (?:tried|attempt\w*|^\w+ing)\b.{5,150}\b(?:did|does)(?: not|n't) (?:work|help) | dead.end | ruled out
    行不通 | 试[过了].*(?:没用|无效|不行)
""")
_MAP = cue(r"lives? in | entry ?point | (?:is|are) (?:defined|stored|configured|implemented|generated) (?:in|by|from)")
_NEW_BEHAVIOUR = cue(r"now (?!pass)(?:\w+s|\w+ed)\b.*\b(?:instead of|rather than|so|only|no longer)")
_OPEN = cue(r"""
    open questions? | unresolved | (?:remains?|still) (?:unknown|unclear|unexplained) | known (?:issue|limitation)s?
    未解决 | 待确认
""")
_UNDECIDED = cue("[?？] | whether | should | unclear | unknown | not | 是否")
_NOT_YET_TRUE = cue(r"""
    plan | options? | propos\w+ | next | suggest\w* | recommend\w* | todo | would | could | should | if | either
    possib\w+ | theor\w+ | hypothes\w+ | findings? | review | verif\w+ | tests? | validation | steps? | 建议 | 方案
""")
_WORK_REPORT = cue(r"""
    \w+ed | add | use | make | keep | run | set | drop | move | remove | update | create | replace | change | check
    fix | built | ran | kept | left | made | wrote | new | all | high | medium | low | P\d | problem | solution | files
    a (?:tiny|small|quick) | `\w+` helper | coverage | the [\w ]{0,20}tests? | .*`Test\w+`
""")


def findings(reading: Reading) -> Iterator[Finding]:
    diagnoses: list[Finding] = []
    facts: list[tuple[float, Finding]] = []
    answers = reading.answers
    for before, answer, following in zip([-1, *answers], answers, [*answers[1:], len(reading.steps) - 1], strict=False):
        if not reading.is_disputed(answer):
            diagnoses += filter(
                None, [_diagnosis(reading, before + 1, answer) or _acted_on(reading, answer, following)]
            )
            asides = [index for index in range(before + 1, answer) if "★ Insight" in reading.steps[index].text]
            has_changed_files = any(before < change.index <= answer for change in reading.changes)
            facts += (fact for index in (*asides, answer) for fact in _facts(reading, index, has_changed_files))
    yield from diagnoses[-_MAX_DIAGNOSES:]
    yield from (fact for _, fact in sorted(facts, key=lambda pair: -pair[0])[:_MAX_FACTS])
    if answers and answers[-1] == len(reading.steps) - 1:
        yield from () if diagnoses else _verdict(reading, answers[-1])
        yield from _questions(reading, answers[-1])


def _diagnosis(reading: Reading, first: int, answer: int) -> Finding | None:
    """The last cause named in a turn that changed files. Earlier ones were guesses."""
    changes = [change for change in reading.changes if first <= change.index <= answer]
    for index in range(answer, first - 1, -1) if changes else ():
        passages = reading.passages(index)
        if (start := next((n for n, passage in enumerate(passages) if _names_cause(passage)), None)) is not None:
            cure = _cure(passages[start + 1 :] if index == answer else reading.passages(answer))
            edits = [change for change in changes if index == answer or change.index >= index]
            return _fix(reading, index, _part(passages, start), cure, edits)
    return None


def _acted_on(reading: Reading, answer: int, following: int) -> Finding | None:
    """A cause that was only explained, and that the next turn mended in the code that it names."""
    passages = reading.passages(answer)
    causes = [number for number, passage in enumerate(passages) if _names_cause(passage)]
    edits = [change for change in reading.changes if answer < change.index <= following]
    if not causes or not edits or reading.is_disputed(following) or _diagnosis(reading, answer + 1, following):
        return None
    cause = _part(passages, causes[0])
    in_code = [edit for edit in edits if not edit.paths[0].endswith(".md")]
    return (
        _fix(reading, answer, cause, _cure(reading.passages(following)), edits)
        if touch(in_code, prose.anchors(cause))
        else None
    )


def _verdict(reading: Reading, answer: int) -> Iterator[Finding]:
    """The root cause on which a session ended. Nothing came after it that could refute it."""
    passages = reading.passages(answer)
    for number, passage in enumerate(passages):
        if _ROOT_CAUSE.search(fold(f"{passage.heading} {passage.text[:30]}")):
            cause = _part(passages, number)
            if prose.length(cause) >= 100 and prose.anchors(cause) and not prose.dangles(cause):
                yield Finding(
                    label="fact",
                    title=prose.headline(cause.partition("\n")[0]),
                    statement=f"Root cause: {cause}\n\n{_cure(passages[number + 1 :])}".strip(),
                    terms=tuple(_reported_errors(reading, answer)),
                    source=reading.source(answer, "agent-claimed", prose.sentences(cause)[0]),
                )
                return


def _fix(reading: Reading, index: int, cause: str, cure: str, edits: list[Change]) -> Finding | None:
    files = list(dict.fromkeys(path for edit in edits for path in edit.paths))
    changed = f"It was mended in {', '.join(map(code, files))}." if len(files) <= _MAX_FILES else ""
    is_clear = prose.length(cause) >= 60 and prose.anchors(cause) and not prose.dangles(cause)
    if not is_clear or _WORK_REPORT.match(cause) or all(map(prose.is_test_file, files)) or not cure:
        return None
    return Finding(
        label="fix",
        title=prose.headline(cause.partition("\n")[0]),
        statement="\n\n".join(filter(None, (cause, cure, changed))),
        terms=tuple(_reported_errors(reading, index)),
        source=reading.source(index, "agent-claimed", prose.sentences(cause)[0]),
    )


def _reported_errors(reading: Reading, index: int) -> list[str]:
    """The symptom, as the user pasted it: that is what the next person will search for."""
    asked = [message.text for before, message in reading.user_messages() if before < index]
    return [clip(error, 80).removesuffix("…") for text in asked[-1:] for error in _ERROR.findall(reading.text(text))][
        :2
    ]


def _cure(passages: list[Passage]) -> str:
    return next(
        (text for n, passage in enumerate(passages) if _names_cure(passage) and (text := _part(passages, n))), ""
    )


def _names_cause(passage: Passage) -> bool:
    said = prose.words_only(prose.without_opener(passage.text))
    return bool(
        _CAUSE.search(said) or any(_CAUSE_HEADING.search(fold(text)) for text in (passage.heading, passage.lead))
    )


def _names_cure(passage: Passage) -> bool:
    said = prose.words_only(prose.without_opener(passage.text))
    return bool(_CURE.match(said) or any(_CURE_HEADING.search(fold(text)) for text in (passage.heading, passage.lead)))


def _part(passages: list[Passage], start: int) -> str:
    """A passage with the list that belongs to it, as far as that is settled."""
    first = passages[start]
    items = takewhile(lambda item: item.depth >= max(first.depth, 1), passages[start + 1 :])
    kept, room = [], _MAX_PART_CHARS
    for passage in (first, *items) if first.text.endswith((":", "：")) or first.depth else (first,):
        text = prose.settled_start(prose.without_preface(passage.text).removeprefix("I "), room)
        if text:
            kept.append(Passage(prose.capitalised(text), depth=passage.depth))
            room -= len(text)
    return prose.joined(kept)


def _facts(reading: Reading, index: int, has_changed_files: bool) -> Iterator[tuple[float, Finding]]:
    """Each with a score. What is said late has outlived more corrections."""
    for passage in reading.passages(index):
        text, is_own_act = _OWN_ACT.subn("", prose.without_preface(passage.text))
        statement = prose.capitalised(prose.settled_start(text, _MAX_PART_CHARS))
        if not statement or prose.dangles(statement) or _NOT_YET_TRUE.search(passage.heading):
            continue
        words, names = prose.words_only(statement), prose.anchors(statement)
        has_reason, has_trap, is_map = (bool(hint.search(words)) for hint in (prose.REASON, prose.TRAP, _MAP))
        label: Label = "dead-end" if _DEAD_END.search(words) else "decision" if _CHOICE.search(words) else "fact"
        if label == "fact":
            is_whole = prose.length(statement) >= (120 if passage.depth else 100) and statement.endswith((".", "。"))
            is_named = prose.anchors(statement[:_SUBJECT_CHARS])
            is_worth = (
                is_whole
                and is_named
                and (is_map or (has_reason and has_trap) or (len(names) > 1 and _NEW_BEHAVIOUR.search(words)))
                and not _WORK_REPORT.match(statement)
                # What is said of a defect while it is being hunted is a hypothesis. The diagnosis is taken elsewhere.
                and (has_changed_files or not prose.DEFECT.search(words))
            )
        else:
            is_worth = (
                prose.length(statement) >= 50 and bool(is_own_act or names) and (has_reason or label == "dead-end")
            )
        if is_worth and not (label == "fact" and reading.has_overtaken(index, names)):
            score = 2 * (label != "fact") + is_map + min(len(names), 3) / 2 + index / len(reading.steps)
            source = reading.source(index, "agent-claimed", prose.sentences(text)[0])
            yield score, Finding(label=label, title=prose.headline(statement), statement=statement, source=source)


def _questions(reading: Reading, index: int) -> Iterator[Finding]:
    """Only in a session's last answer is a question known to be still open."""
    for passage in reading.passages(index):
        text = prose.capitalised(re.sub(r"(?i)^(?:one |an )?open question(?: remains)?: ", "", passage.text))
        is_undecided = _OPEN.search(fold(passage.text[:80])) or _UNDECIDED.search(fold(text))
        is_clear = is_undecided and not (
            prose.is_talk(text.replace("?", ".")) or prose.dangles(text) or text.endswith(":")
        )
        if (
            _OPEN.search(fold(f"{passage.heading} {passage.text[:80]}"))
            and is_clear
            and 40 <= prose.length(text) <= _MAX_PART_CHARS
        ):
            source = reading.source(index, "agent-claimed", passage.text)
            yield Finding(label="question", title=prose.headline(text), statement=text, source=source)
