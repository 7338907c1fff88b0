"""Tells a rule from a passing request, and pasted bulk from what a person wrote. In doubt, it is a person's rule."""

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

_FIRM_WORDS = (
    r"\b(?:never|always|must(?:n['’]?t)?|do\s+not|don['’]?t|from\s+now\s+on|going\s+forward|remember|make\s+sure"
    r"|important|rules?|forbidden|under\s+no|please)\b"
    "|不要|不准|不许|不許|不得|禁止|严禁|嚴禁|切勿|请|請|必须|必須|务必|務必|一律|永远|永遠|始终|始終|以后|以後|今后|今後"
    "|记住|記住|记得|記得|千万|千萬|规则|規則|[别別][再用改动動删刪碰加写寫]"
)
_FIRM_RULE = re.compile(_FIRM_WORDS, re.IGNORECASE)
_RULE = re.compile(
    _FIRM_WORDS.replace("|please", "").replace("|请|請", "")
    + r"|\b(?:should(?:n['’]?t)?|shall|only|no|not|none|nothing|avoid|prefer\w*|instead|rather|keep|leave|stop|stick"
    r"|use|using|ensure|every\w*|each|all|any\w*|whenever|before|after|unless|until|without|except|require\w*|needs?\s+to"
    r"|ha(?:ve|s)\s+to|can['’]?t|cannot|won['’]?t|allowed|conventions?|policy|style|limits?|at\s+(?:most|least)|future"
    r"|henceforth|hereafter|default|note|careful|refrain|follow|i\s+(?:want|like|hate)|(?:answer|reply|respond|write)\s+in"
    r"|here\s+on|as[- ]is|hands\s+off|skip|ignore|ask\s+me|we\s+are\s+on|next\s+time|the\s+rest\s+of"
    # The plainest words of languages whose letters do not tell them from English.
    r"|nunca|siempre|sempre|jamais|toujours|immer|nie|niemals|nicht|kein\w*|non|mai|nooit|altijd|niet|jangan|selalu)\b"
    "|[不别別勿只仅僅每都应應需须須用]|避免|保持|保留|优先|優先|统一|統一|所有|任何|全部|确保|確保|注意|之前|之后|之後"
    "|规范|規範|约定|約定|要求|一定|总是|總是|尽量|盡量|默认|預設|遵守|遵循|开始|開始",
    re.IGNORECASE,
)
_UNKNOWN_SCRIPT = re.compile(r"[\u00c0-\u024f\u0370-\u1fff\u3040-\u30ff\uac00-\ud7af]")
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


@lru_cache(maxsize=4096)
def states_rule(text: str) -> bool:
    """We have word lists for English and Chinese only, so text that is plainly neither counts as a rule."""
    return bool(_RULE.search(text) or _UNKNOWN_SCRIPT.search(text))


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
    if _FIRM_RULE.search(line) or line.startswith("```"):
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
