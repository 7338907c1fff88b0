"""What is still open. Only in a session's last answer is a question known to be so."""

import re
from collections.abc import Iterator

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.findings import Finding
from compact.wiki.words import fold

_MAX_QUESTIONS = 4
_MAX_CHARS = 650
_OPEN = cue(r"""
    open (?:questions?|points?) | unresolved | undecided | to be (?:decided|determined|confirmed) | unclear
    unexplained | not sure | (?:remains?|still) unknown | known (?:issue|limitation)s?
    needs? (?:a decision|investigat\w+)
    (?:could not|couldn't|don't|do not) (?:yet )?(?:know|determine|tell|explain|find out|work out|figure out)
    未解决 | 待确认 | 待定 | 不清楚 | 不确定
""")
_ANNOUNCEMENT = re.compile(rf"[^:：]{{0,12}}{_OPEN.pattern}(?: remains)?[:：] ?", re.IGNORECASE)
_UNDECIDED = cue("[?？] | whether | why | who | which | should | unclear | unknown | not | 是否 | 为什么")
_NOT_KNOWN = re.compile(
    r"^(?:I (?:still )?(?:could|do)(?: not|n['’]t) (?:yet )?[a-z]+(?: out| yet)?"
    r"|It(?:['’]s| is| remains)(?: still)? unclear"
    r"|(?:One thing )?I['’]m not sure(?: about is)?) "
)


def findings(dialogue: Dialogue) -> Iterator[Finding]:
    index = len(dialogue.steps) - 1
    passages = dialogue.passages(index) if index in dialogue.answers else []
    asked = [(question, said) for passage in passages for question, said in _questions(passage)]
    for question, said in asked[:_MAX_QUESTIONS]:
        source = dialogue.source(index, "agent-claimed", said)
        yield Finding(label="question", title=prose.headline(question), statement=question, source=source)


def _questions(passage: prose.Passage) -> Iterator[tuple[str, str]]:
    """Each as it is filed, and as it was said. An offer of more work is none."""
    for said in [passage.text] if _OPEN.search(fold(passage.heading)) else prose.sentences(passage.text):
        text = said[opening.end() :] if (opening := _ANNOUNCEMENT.match(fold(said))) else said
        text = prose.capitalised(_NOT_KNOWN.sub("It is not known ", text))
        is_open = _OPEN.search(fold(f"{passage.heading} {said}")) and _UNDECIDED.search(fold(text))
        subject = text.removeprefix("It is not known ")
        is_clear = not (prose.is_talk(text.rstrip("?？")) or prose.dangles(subject) or text.endswith((":", "：")))
        if is_open and is_clear and 30 <= prose.length(text) <= _MAX_CHARS and not prose.is_about_the_chores(text):
            yield text, said
