"""What the agent found to be wrong, and what cured it."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue, mentions
from compact.wiki.extraction.dialogue import Dialogue, FileChange, Turn, touch
from compact.wiki.extraction.prose import Passage
from compact.wiki.findings import Finding
from compact.wiki.markup import clip, code
from compact.wiki.words import fold

_MAX_DIAGNOSES = 6
_MAX_PART_CHARS = 650
_MIN_CAUSE_CHARS = 60
_MAX_FILES = 4

_ERROR = re.compile(r"\b(?:\w*(?:[Ee]rror|Exception)|fatal|panic|failed): [^\n]{8,}")
_CAUSE_HEADING = cue(
    r"root cause | what (?:was|went) (?:actually )?wrong | ^(?:the )?(?:cause|bug|problem|issue):?$ | 根因"
)
_ROOT_CAUSE = cue("root cause | 根因 | 根本原因")
_CAUSE = cue(r"""
    ^(?:but )?the (?:\w+ ){0,2}(?:issue|problem|bug|cause|culprit|leak|race)(?: is| was|:)(?! clear| fixed)
    root cause(?::| is| was) | caused by | (?:is|was|are|were) due to | (?:traces?|traced) back to | stems? from
    which is why | it turn(?:s|ed) out | ^that explains | (?:happen|occur)\w* (?:because|when)
    根因 | 根本原因 | 根源 | 原因(?:是|在于|了) | 问题出在 | 是因为 | 引起的 | 导致的
""")
_ANY_CAUSE = (
    "cause|issue|problem|bug|culprit|leak|race|due to|stem|why|s out|ed out|explains|wrong|found|there it|fixed|since"
    "|me from|mes from|, so | when |因|根源|问题|引起|导致|找到|由于"
)
_FOUND = cue(r"found (?:it|the \w+) | I (?:can )?see the (?:issue|problem|bug) | there it is | ^fixed[.!] | 找到了")
_BECAUSE = cue(r"because | since | comes? from | came from | (?<=\w): (?=.*, so ) | 因为 | 由于")
_CURE_HEADING = cue(r"^(?:the )?(?:fix|solution|workaround) | what (?:I )?changed | ^changes | 修复 | 修法")
_CURE = cue(r"""
    fix(?:ed|es)? | solution | workaround | resolves | solves | (?<!is )now(?! that) | 改[为成用] | 已 | 解决
    ^(?:I )?(?:\w+ed|made|put|set|rewrote) (?:it|the|an?|to|in|X|them) | ^I (?:\w+ed|made|put|set)
""")
_NAMES_CURE = cue(
    r"(?:the )?(?:fix|solution|workaround)(?: is| was|:) | fixed (?:it )?by | I (?:fixed|changed|replaced|switched)"
)
_OWN_SLIP = cue(r"""
    (?:the|new|these) (?:\w+ )?(?:tests?|mocks?|assertions?) (?:is|are|was|were|expect\w*) | the agent
    ^(?:\w+ly )?\w+ed the
    ^\w+ing\b.*n't work
""")


def findings(dialogue: Dialogue) -> Iterator[Finding]:
    turns = dialogue.turns
    latest = (
        finding
        for turn, following in reversed(list(zip(turns, [*turns[1:], None], strict=False)))
        if not dialogue.is_disputed(turn.answer)
        and (finding := _diagnosis(dialogue, turn) or (following and _acted_on(dialogue, turn, following)))
    )
    yield from reversed(found := list(islice(latest, _MAX_DIAGNOSES)))
    if not found and turns and turns[-1].answer == len(dialogue.steps) - 1:
        yield from _verdict(dialogue, turns[-1].answer)


def _diagnosis(dialogue: Dialogue, turn: Turn) -> Finding | None:
    """The last cause named in a turn that changed files. Earlier ones were guesses."""
    for index in range(turn.answer, turn.first - 1, -1) if turn.changes else ():
        passages = dialogue.passages(index) if mentions(dialogue.steps[index].text, _ANY_CAUSE) else []
        if not (causes := _causes(passages)):
            continue
        start, cause = next((found for found in causes if prose.length(found[1]) >= _MIN_CAUSE_CHARS), causes[0])
        cure = _cure(passages[start + 1 :] if index == turn.answer else dialogue.passages(turn.answer))
        edits = [change for change in turn.changes if index == turn.answer or change.index >= index]
        # Named before the first edit, it is about the code as it was found, and the edits are its cure.
        is_first = index <= turn.changes[0].index and len(_files(edits)) <= _MAX_FILES
        is_cured = cure or is_first or any(map(_tells_cure, prose.sentences(passages[start].text)))
        fix = _fix(dialogue, index, cause, cure, edits) if is_cured else None
        # The answer may only allude to a cause that was told in full before.
        if (
            fix
            or index < turn.answer
            or not any(_ROOT_CAUSE.search(fold(s.text)) for s in dialogue.steps[turn.first : index])
        ):
            return fix
    return None


def _acted_on(dialogue: Dialogue, turn: Turn, following: Turn) -> Finding | None:
    """A cause that was only explained, and that the next turn mended in the code that it names."""
    causes = _causes(dialogue.passages(turn.answer)) if following.changes and not turn.changes else []
    if not causes or dialogue.is_disputed(following.answer) or _diagnosis(dialogue, following):
        return None
    cause = causes[0][1]
    if not touch([edit for edit in following.changes if not edit.paths[0].endswith(".md")], prose.anchors(cause)):
        return None
    return _fix(dialogue, turn.answer, cause, _cure(dialogue.passages(following.answer)), following.changes)


def _verdict(dialogue: Dialogue, answer: int) -> Iterator[Finding]:
    """The root cause on which a session ended. Nothing came after it that could refute it."""
    passages = dialogue.passages(answer)
    for number, passage in enumerate(passages):
        if _ROOT_CAUSE.search(fold(f"{passage.heading} {passage.text[:30]}")):
            cause = _part(passages, number)
            if prose.length(cause) >= 100 and prose.anchors(cause) and not prose.dangles(cause):
                yield Finding(
                    label="fact",
                    title=prose.headline(cause.partition("\n")[0]),
                    statement=f"Root cause: {cause}\n\n{_cure(passages[number + 1 :])}".strip(),
                    terms=tuple(_reported_errors(dialogue, answer)),
                    source=dialogue.source(answer, "agent-claimed", prose.sentences(cause)[0]),
                )
                return


def _fix(dialogue: Dialogue, index: int, cause: str, cure: str, edits: list[FileChange]) -> Finding | None:
    files = _files(edits)
    is_clear = prose.length(cause) >= _MIN_CAUSE_CHARS and prose.anchors(cause + cure) and not prose.dangles(cause)
    if not is_clear or _is_slip(prose.sentences(cause)[0]) or all(map(prose.is_test_file, files)):
        return None
    files = [file for file in files if not file.startswith(("~", "/"))]
    changed = f"It was mended in {', '.join(map(code, files))}." if 0 < len(files) <= _MAX_FILES else ""
    if not (cure or changed or any(map(_tells_cure, prose.sentences(cause)))):
        return None
    return Finding(
        label="fix",
        title=prose.headline(cause.partition("\n")[0]),
        statement="\n\n".join(filter(None, (cause, cure, changed))),
        terms=tuple(_reported_errors(dialogue, index)),
        source=dialogue.source(index, "agent-claimed", dialogue.quote(index, cause)),
    )


def _is_slip(cause: str) -> bool:
    return prose.is_about_the_chores(cause) or bool(_OWN_SLIP.search(cause))


def _files(edits: list[FileChange]) -> list[str]:
    return list(dict.fromkeys(path for edit in edits for path in edit.paths))


def _reported_errors(dialogue: Dialogue, index: int) -> list[str]:
    """The symptom, as the user pasted it: that is what the next person will search for."""
    asked = [message.text for before, message in dialogue.user_messages() if before < index]
    errors = _ERROR.findall(dialogue.text(asked[-1])) if asked else []
    return [clip(error, 80).removesuffix("…") for error in errors[:2]]


def _causes(passages: list[Passage]) -> list[tuple[int, str]]:
    """Each with the number of its passage. One that is only a guess is empty."""
    causes = []
    for start, passage in enumerate(passages):
        if not mentions(f"{passage.heading} {passage.text}", _ANY_CAUSE):
            continue
        said = prose.sentences(prose.without_opener(passage.text))
        naming = [number for number, sentence in enumerate(said) if _names_cause(passage, prose.words_only(sentence))]
        if _is_under(_CAUSE_HEADING, passage) or (naming and passage.text.endswith((":", "："))):
            causes.append((start, _part(passages, start)))
        else:
            causes += [(start, prose.around(prose.told(passage.text), number, _MAX_PART_CHARS)) for number in naming]
    return causes


def _names_cause(passage: Passage, words: str) -> bool:
    effect, *reasons = _BECAUSE.split(words)
    is_found = _FOUND.match(fold(passage.text)) and (prose.REASON.search(words) or prose.SYMPTOM.search(words))
    return bool(is_found or _CAUSE.search(words) or (reasons and prose.SYMPTOM.search(effect)))


def _tells_cure(sentence: str) -> bool:
    return bool(_CURE.search(prose.words_only(sentence)))


def _cure(passages: list[Passage]) -> str:
    naming = (n for n, one in enumerate(passages) if _is_under(_CURE_HEADING, one) or _NAMES_CURE.match(one.text))
    return next(filter(None, (_part(passages, number) for number in naming)), "")


def _is_under(heading: re.Pattern[str], passage: Passage) -> bool:
    return any(heading.search(fold(text)) for text in (passage.heading, passage.lead))


def _part(passages: list[Passage], start: int) -> str:
    """A passage with the list that belongs to it, as far as that is settled."""
    first = passages[start]
    items = takewhile(lambda item: item.depth >= max(first.depth, 1), passages[start + 1 :])
    kept, room = [], _MAX_PART_CHARS
    for passage in (first, *items) if first.text.endswith((":", "：")) or first.depth else (first,):
        if text := prose.settled_start(passage.text, room):
            kept.append(Passage(text, depth=passage.depth))
            room -= len(text)
    return prose.joined(kept)
