"""Cuts what an agent wrote into passages, and judges whether one can be understood alone."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct

from compact.wiki.markup import CODE_SPAN, code, one_line
from compact.wiki.terms import PATH, SYMBOL
from compact.wiki.words import UNSPACED, fold

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_DECORATION = re.compile(
    r"^`?(?:★ Insight )?─{5,}`?$|^::.*$|[\U0001f300-\U0001faff\u2600-\u27bf\ufe0f] ?", re.MULTILINE
)
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)(?<!\.\.)[.!?][\"”)]?\s+|[。！？]\s*")

_TALK = re.compile(
    r"(?-i:\bI\b(?!/O))|\b(?:me|my|you|your|yours|let['’]s|we['’](?:ll|d|ve|re)|please|sorry|thanks|(?:the )?user (?:said|"
    r"asked|wanted|pointed|\w+ly \w+ed)|orchestrator|reviewers?|sub-?agent (?:said|found)|\w+-agent)\b|[我你您]|\?$|？$",
    re.IGNORECASE,
)
_DOUBT = re.compile(
    r"\b(?:maybe|might|probably|likely|perhaps|possibly|presumably|seems?|appears? to|suspect|could|would|should|"
    r"hypothesis|not sure|unclear|will|needs? to|potential|consider|recommend\w*|propos\w+|option [A-D1-4])\b"
    r"|可能|也许|似乎|应该|建议",
    re.IGNORECASE,
)
_PASSING = re.compile(
    r"\b(?:above|below|earlier|as before|so far|right now|currently|still|this (?:PR|branch|session|run|time|round|pass|"
    r"turn|checkout|sandbox|environment|commit|review|change|fix|test|one|case)|(?:round|step|phase|task|item|finding|issue|lines?) ?#?\d+|"
    r"PR ?#?\d+|\d+ (?:tests?|pass\w*)|(?:tests?|suite|CI|checks?) (?:all |now )?(?:pass|green)\w*|committed|pushed|merged)\b|#\d+|/tmp/",
    re.IGNORECASE,
)
_DANGLING = re.compile(
    r"(?:it|its|it['’]s|this|that|that['’]s|these|those|they|their|there|here|both|same|so|but|and|or|also|then|however|"
    r"instead|otherwise|which|either|neither|each|another|plus|now|yes|no|even|because|since|second|third|finally|meanwhile|"
    r"the (?:same|other|first|second|third|last|latter|former|rest|new|old|only|fix|change|tests?|two|three|result|remaining))\b"
    r"|[这那它但也]|所以|因此|另外",
    re.IGNORECASE,
)
_OPENER = re.compile(
    r"(?:(?:perfect|great|good|excellent|done|ok(?:ay)?|right|correct|yes|no|ah|aha|wait|fixed|confirmed|interesting|got it|"
    r"there it is|good (?:catch|news)|short answer|(?:now )?I (?:can )?(?:see|found|understand)(?: it| the \w+)?(?: now)?|"
    r"found (?:it|the \w+)|you['’]re (?:absolutely )?right|the \w+ is clear)\s*[.!:,—–-]+\s*)+",
    re.IGNORECASE,
)
REASON = re.compile(
    r"\b(?:because|since|so(?! far)|otherwise|due to|caus(?:e[sd]?|ing)|which (?:means|meant|made|makes|breaks|broke|left)|"
    r"to (?:avoid|prevent|keep)|avoids|prevents)\b|因为|由于|导致|所以|否则|避免|造成|以免",
    re.IGNORECASE,
)


class Passage(Struct, frozen=True):
    """A paragraph or a list item, as plain text with code spans."""

    text: str
    heading: str = ""
    """The heading or the introducing line that it stands under."""
    lead: str = ""
    """Its bold first words."""
    depth: int = 0
    """How many lists it is inside."""


def passages(markdown: str) -> list[Passage]:
    found: list[Passage] = []
    heading = intro = ""
    depth = 0
    tokens = _MARKDOWN.parse(_DECORATION.sub("", markdown))
    for before, token in zip(tokens, tokens[1:], strict=False):
        depth += {"list_item_open": 1, "list_item_close": -1}.get(before.type, 0)
        if token.type != "inline" or before.type not in ("paragraph_open", "heading_open"):
            continue
        text, lead = _plain(token.children or [])
        if before.type == "heading_open" or (not depth and lead == text.rstrip(":：.")):
            heading, intro = text, ""
            continue
        found.append(Passage(text, (depth and intro) or heading, lead, depth))
        if not depth:
            intro = text if text.endswith((":", "：")) else ""
    return found


def sentences(text: str) -> list[str]:
    masked = CODE_SPAN.sub(lambda span: "x" * len(span[0]), text)
    ends = [found.end() for found in _SENTENCE_END.finditer(masked)]
    return [
        part for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if (part := text[start:end].strip())
    ]


def without_opener(text: str) -> str:
    return text[found.end() :] if (found := _OPENER.match(text)) else text


def capitalised(text: str) -> str:
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first.isalpha() and first.islower() else text


def words_only(text: str) -> str:
    """For matching: what is quoted or is code says nothing about the sentence around it."""
    return re.sub(r'"[^"]{1,200}"|“[^”]{1,200}”', "X", CODE_SPAN.sub("X", fold(text)))


def is_settled(sentence: str) -> bool:
    """A statement about the project, not about the conversation, a guess or a plan."""
    prose = words_only(sentence)
    return not (_TALK.search(prose) or _DOUBT.search(prose) or _PASSING.search(prose) or sentence.endswith((":", "：")))


def is_talk(sentence: str) -> bool:
    return bool(_TALK.search(words_only(sentence)))


def dangles(sentence: str) -> bool:
    """Whether it leans on what was said before."""
    return bool(_DANGLING.match(fold(sentence)))


def settled_start(text: str, max_chars: int) -> str:
    """As many of the first sentences as are settled, and fit."""
    kept = ""
    for sentence in sentences(text):
        if not is_settled(sentence) or len(kept) + len(sentence) > max_chars:
            break
        kept = f"{kept} {sentence}".strip()
    return kept


def anchors(text: str) -> set[str]:
    """The names in it that tie it to a project."""
    prose = CODE_SPAN.sub(" ", text)
    return {span[2] for span in CODE_SPAN.finditer(text)} | {*PATH.findall(prose), *SYMBOL.findall(prose)}


def length(text: str) -> int:
    """In characters of English: one of Chinese says about as much as three."""
    return len(text) + 2 * len(re.findall(f"[{UNSPACED}]", text))


def headline(text: str, max_chars: int = 110) -> str:
    """The first sentence, or as many of its clauses as fit."""
    first = sentences(text)[0].rstrip(".。")
    if len(first) <= max_chars:
        return first
    short = re.sub(r" \((?:[^()`]|`[^`]*`)*\)", "", first)
    masked = CODE_SPAN.sub(lambda span: "x" * len(span[0]), short)
    breaks = [
        found.start() for found in re.finditer(r"[;，；]| — |: |, (?=so|which|but|and|\w+ing\b)| because |$", masked)
    ]
    return short[: max((end for end in breaks if 40 <= end <= max_chars), default=len(short))]


def _plain(children: list[Token]) -> tuple[str, str]:
    text = lead = ""
    is_leading = False
    for child in children:
        if child.type == "strong_open":
            is_leading = not text
        elif child.type == "strong_close" and is_leading:
            lead, is_leading = text, False
        elif child.type == "code_inline":
            text += code(child.content)
        else:
            text += " " if child.type.endswith("break") else child.content
    return _tidy(text), _tidy(lead).rstrip(":：.")


def _tidy(text: str) -> str:
    """Line numbers go stale first."""
    return one_line(re.sub(rf"({PATH.pattern})(?::L?|#L)\d+(?:[-:–]L?\d+)?", r"\1", text))
