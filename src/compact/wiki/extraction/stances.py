"""What the user wants and does not want, said in ordinary words.

These are decisions, never rules: they are there to be found, and no later session is told to obey them.
"""

import re
from collections.abc import Iterator

from compact.wiki.claims import claim_of
from compact.wiki.extraction import prose, standing
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.extraction.typed import typed_lines
from compact.wiki.findings import Finding

_MAX_CHARS = 400
# In the middle of a clause, the same words are reported or supposed.
_STANCE = cue(r"""
    (?:we|I) (?:don't|do not|no longer|(?:would )?only) (?:want|need|support|use)(?! (?:you|it|this|that|to))
    (?:we|I) (?:switched|migrated) to | (?:we should|let's|we'll) stick (?:to|with)
    our .{1,30} (?:is an? .{1,30}|lives) (?:at|in|under) | I (?:didn't|don't) find .{5,60} (?:helpful|useful)
    我们(?:不需要|不再|不支持|只用|只支持|改用)
""")
_OPENING_A_CLAUSE = re.compile(rf"(?:^|[,，] ?)(?:(?:so|but|and|I think|I guess) )*{_STANCE.pattern}", re.IGNORECASE)
_OPENER = re.compile(r"^(?:(?:oh|ok|okay|no|and|also|actually|btw),? )+", re.IGNORECASE)
_NEXT_REQUEST = re.compile(r",? (?:so |and )?(?:can|could|would) you\b.*", re.IGNORECASE)


def findings(reading: Dialogue) -> Iterator[Finding]:
    for index, message in reading.user_messages():
        for line in typed_lines(reading.text(message.text)):
            for said, statement in _stances(reading, index, line):
                source = reading.source(index, "user-stated", said, message.at)
                title = statement.partition("\n")[0]
                yield Finding(label="decision", title=title, statement=statement, source=source, gist=said)


def _stances(reading: Dialogue, index: int, line: str) -> Iterator[tuple[str, str]]:
    for sentence in prose.sentences(line):
        said = _NEXT_REQUEST.sub("", _OPENER.sub("", sentence))
        words = prose.words_only(said)
        is_taken = _OPENING_A_CLAUSE.search(words) and not said.endswith(("?", "？")) and not standing.is_standing(said)
        if is_taken and 40 <= prose.length(said) <= _MAX_CHARS and standing.may_be_rule(said):
            if outcome := _outcome(reading, index, said):
                yield said, f"{prose.capitalised(said)}\n\nWhat the agent reported then: {outcome}"
            elif prose.anchors(said) or prose.REASON.search(words):
                yield said, prose.capitalised(said)


def _outcome(reading: Dialogue, index: int, said: str) -> str:
    """People leave out what both sides know. The report of the work that followed names it."""
    answer = next((answer for answer in reading.answers if answer > index), index)
    if not any(index < change.index <= answer for change in reading.changes):
        return ""
    for passage in reading.passages(answer):
        text = prose.settled_start(prose.without_preface(passage.text), _MAX_CHARS)
        if (
            prose.length(text) >= 60
            and not prose.dangles(text)
            and len(claim_of(said).words & claim_of(text).words) > 1
        ):
            return text
    return ""
