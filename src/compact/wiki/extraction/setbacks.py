"""A cure that the agent reported, and that the user then found not to help."""

from collections.abc import Iterator

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.extraction.typed import typed_lines
from compact.wiki.findings import Finding
from compact.wiki.markup import clip
from compact.wiki.words import fold

_MAX_SETBACKS = 3
_MAX_CURE_CHARS = 300
_MAX_COMPLAINT_CHARS = 200
_NO_CURE = cue(r"""
    ^(?:\S+ ){0,4}(?:still|same (?:error|issue|problem)|no (?:change|difference|luck))
    ^(?:\S+ ){0,2}(?:didn't|did not) (?:work|help|fix) | ^.{0,8}(?:还是|仍然|依然|没用)
""")
_ACT = cue(r"(?!fixed|verified|committed|pushed)\w+ed | made | put | set | rewrote | 把 | 将 | 改")


def findings(dialogue: Dialogue) -> Iterator[Finding]:
    typed = {index: next(typed_lines(dialogue.text(message.text)), "") for index, message in dialogue.user_messages()}
    found = []
    for turn in dialogue.turns:
        problem, complaint = typed.get(turn.first - 1, ""), typed.get(turn.answer, "")
        is_in_vain = _NO_CURE.search(fold(complaint)) and len(complaint) <= _MAX_COMPLAINT_CHARS
        # After one "still", the request no longer says what the problem is.
        if not (turn.changes and is_in_vain and prose.SYMPTOM.search(fold(problem))) or _NO_CURE.search(fold(problem)):
            continue
        said = (sentence for passage in dialogue.passages(turn.answer) for sentence in prose.told(passage.text))
        if cure := next(
            (one for one in said if _ACT.match(fold(one)) and 25 <= prose.length(one) <= _MAX_CURE_CHARS), ""
        ):
            found.append(
                Finding(
                    label="dead-end",
                    title=f"Did not help: {prose.headline(cure, 95)}",
                    statement=f"The problem: “{clip(problem, _MAX_COMPLAINT_CHARS)}”\n\nWhat did not help: {cure}",
                    source=dialogue.source(
                        turn.answer, "agent-claimed", f"{dialogue.quote(turn.answer, cure)} … {complaint}"
                    ),
                    gist=f"in vain {cure}",
                )
            )
    yield from found[-_MAX_SETBACKS:]
