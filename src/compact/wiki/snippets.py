"""The part of a page that shows why it matched."""

import re

from compact.wiki.findings import Hit, Page, Passage
from compact.wiki.words import fold, is_unspaced

SNIPPET_CHARS = 200
MAX_TEXT_CHARS = 2_500
_LEAD_CHARS = 40
_MAX_MATCHES = 200

Spans = tuple[tuple[int, int], ...]


def hit_for(page: Page, passages: dict[int, Passage], row: int, words: set[str], score: float, *, is_weak: bool) -> Hit:
    """`row` is the passage that matched. The others stand around it."""
    found = passages[row]
    shown, spans = snippet(" ".join(found.text.split()), words)
    for other in (page.title, ", ".join(page.terms), found.context):
        if not spans and (better := snippet(other, words))[1]:
            shown, spans = better
    text = "\n".join(passages[place].text for place in sorted(passages))
    if page.id and page.title.replace("`", "").rstrip("…") not in text:
        text = f"{page.title}\n{text}"
    return Hit(
        page=page,
        score=score,
        matched_words=frozenset(words),
        snippet=shown or page.title,
        spans=spans,
        text=(text or page.title)[:MAX_TEXT_CHARS],
        line=found.line,
        date=found.date,
        is_weak=is_weak,
    )


def snippet(text: str, matched_words: set[str]) -> tuple[str, Spans]:
    """The stretch of `text` with the most different matches, and where they are in it."""
    matches = _matches(text, matched_words)
    start = 0
    if matches and len(text) > SNIPPET_CHARS:
        best = max((begin for begin, _ in matches), key=lambda begin: _variety(text, matches, begin))
        if best > SNIPPET_CHARS // 2:
            start = text.find(" ", best - _LEAD_CHARS, best) + 1 or best - _LEAD_CHARS // 2
    end = min(start + SNIPPET_CHARS, len(text))
    lead, trail = "…" * (start > 0), "…" * (end < len(text))
    shift = len(lead) - start
    spans = tuple((begin + shift, min(stop, end) + shift) for begin, stop in matches if start <= begin < end)
    return lead + text[start:end] + trail, spans


def _matches(text: str, words: set[str]) -> list[tuple[int, int]]:
    if not words:
        return []
    # A word may be part of an identifier, and an identifier may have been indexed without its underscores.
    spelled = (
        word if is_unspaced(word) else rf"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:{'[_-]?'.join(map(re.escape, word))})(?![a-z])"
        for word in sorted(words, key=len, reverse=True)
    )
    spans: list[tuple[int, int]] = []
    for found in re.finditer("|".join(spelled), fold(text)):
        begin = spans.pop()[0] if spans and spans[-1][1] == found.start() else found.start()
        spans.append((begin, found.end()))
        if len(spans) == _MAX_MATCHES:
            break
    return spans


def _variety(text: str, matches: list[tuple[int, int]], start: int) -> int:
    seen = {text[begin:stop].lower() for begin, stop in matches if start <= begin < start + SNIPPET_CHARS - _LEAD_CHARS}
    return sum(len(match) ** 2 if is_unspaced(match) else 4 for match in seen)
