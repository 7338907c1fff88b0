"""Tells pasted bulk from what a person wrote, by its shape. In doubt, a person wrote it."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

BULK_CHARS = 2_000
"""A shorter run of machine text is not worth a stub."""

_EDGE_CHARS = 300
_REPEATS_OF_A_LOG_LINE = 8
_PROSE_SHARE = 0.75

_LOG_LINE = re.compile(
    r"\W{0,8}(?:\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|[A-Z][a-z]{2} +\d+ \d\d:|(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR"
    r"|FATAL|PASS|PASSED|FAIL|FAILED)\b(?!:? +[A-Za-z' ]+[.!]?$)|npm (?:ERR|WARN)|File \"|at \S+ \()|\s*[✓✔✕✗×│]"
)
_PIECE = re.compile(r"[^\n]{0,500}(?:\n|\Z)|[^\n]{1,500}?(?:[.!?] |[。！？])|[^\n]{1,500}")
_LEADING_TAG = re.compile(r"\[[^\]\n]{3,40}\] ")
_LIST_ITEM = re.compile(r"\s{0,8}(?:[-*•] |\d{1,3}(?:[.)] |、))")
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_MARK_OR_LETTER = re.compile(r"[\u0370-\u1fff\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]+")
"""Of scripts in which code is not written. Some have no spaces, and vowels that do not count as letters."""
_NUMBER = re.compile(r"[0-9a-f]*\d[0-9a-f]*")
_WORD = re.compile(rf"{_MARK_OR_LETTER.pattern}|[^\W\d_]+|[，。、：；！？]")


@lru_cache(maxsize=1024)
def bulk_spans(text: str) -> tuple[tuple[int, int], ...]:
    """Where the text holds a long run of log, code or data. The first and last lines of each run are not counted."""
    if len(text) < BULK_CHARS:
        return ()
    spans, start = [], 0
    for is_prose, pieces in groupby(_classified(text), key=lambda piece: piece[0]):
        end = start + sum(length for _, length in pieces)
        if not is_prose and end - start >= BULK_CHARS:
            after_head = text.rfind("\n", start + 1, start + _EDGE_CHARS) + 1 or start + _EDGE_CHARS
            before_foot = text.find("\n", end - _EDGE_CHARS, end - 1) + 1 or end - _EDGE_CHARS
            spans.append((after_head, before_foot))
        start = end
    return tuple(spans)


def _classified(text: str) -> Iterator[tuple[bool, int]]:
    """Whether each line, or each sentence of a very long line, reads as a person's; and its length."""
    pieces = _PIECE.findall(text)
    shapes = list(map(_shape, pieces))
    repeats = Counter(shapes)
    is_repeated = [repeats[shape] >= _REPEATS_OF_A_LOG_LINE for shape in shapes]
    is_filler = [True, *(not shape or repeated for shape, repeated in zip(shapes, is_repeated, strict=True)), True]
    for index, piece in enumerate(pieces):
        is_alone = is_filler[index] and is_filler[index + 2] and repeats[shapes[index]] == 1
        yield (is_alone and _is_aside(piece)) or _is_prose(piece, is_repeated[index]), len(piece)


def _shape(piece: str) -> str:
    """What the lines of one log have in common: a leading tag or time, or their start but for its numbers."""
    tag = _LEADING_TAG.match(piece) or _LOG_LINE.match(piece.rstrip())
    return _NUMBER.sub("0", tag[0] if tag else piece[:60]).strip()


def _is_aside(piece: str) -> bool:
    """Of a line that is unlike all around it: whether a person may have typed it between two pastes."""
    has_words = len(_WORD.findall(piece)) >= 2 or _MARK_OR_LETTER.search(piece)
    return bool(has_words) and not piece[0].isspace() and not piece.rstrip().endswith(("{", "}", ");", "):"))


def _is_prose(piece: str, is_repeated: bool) -> bool:
    line = piece.strip()
    if not line or _LOG_LINE.match(piece.rstrip()):
        return False
    if line.startswith("```"):
        return True
    if item := _LIST_ITEM.match(line):
        # The items of a list that a person made may well be alike.
        line = _NUMBER.sub("n", line[item.end() :])
    elif is_repeated:
        return False
    line = _CODE_SPAN.sub("code", line)
    if not _MARK_OR_LETTER.search(line) and (line.count(" ") < 2 or line.endswith((";", "{", "}"))):
        return False
    return sum(map(len, _WORD.findall(line))) + line.count(" ") >= _PROSE_SHARE * len(line)
