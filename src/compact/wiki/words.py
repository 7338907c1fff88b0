"""Splits text into the words that are indexed and looked for. Pages and queries go through the same steps."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

UNSPACED = (
    "\u0e01-\u0eff\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003134f"
)
"""Scripts that do not mark where a word ends. Each of their characters counts as a word."""

_STOP_WORDS = (
    "a about an and any are as at be been by can could did do does for from had has have how i if in into is it its "
    "me my of on or our s should so t than that the their them then there these they this those to us was we were "
    "what when where which who why will with would you your 的 了 吗 呢 吧 是 在 和"
)
STOP_WORDS = frozenset(_STOP_WORDS.split())

_LETTERS = rf"[^\W_{UNSPACED}]+"
_NAME = re.compile(rf"[{UNSPACED}]|{_LETTERS}(?:[_-]+{_LETTERS})*(?:(?<=\b[A-Za-z])(?:\+\+|#))?")
_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_COMPOUND = re.compile(r"\b(?=\w)(?![A-Za-z][a-z]*+(?![\w+#-]))(?:[A-Za-z](?:\+\+|#)|\w++(?:-+\w++)*)")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_UNSPACED_CHAR = re.compile(f"[{UNSPACED}]")
_IS_UNSPACED = _UNSPACED_CHAR.match


class _Folding(dict[int, str]):
    """For `str.translate`: one character for one, so that positions stay as they were."""

    def __missing__(self, point: int) -> str:
        char = chr(point)
        if _IS_UNSPACED(char):
            plain = converter("t2s").convert(char)
        else:
            plain = "".join(c for c in unicodedata.normalize("NFKD", char) if not unicodedata.combining(c))
        self[point] = plain if len(plain) == 1 else char
        return self[point]


_FOLDING = _Folding()


@cache
def converter(direction: str) -> Any:
    import opencc

    return opencc.OpenCC(direction)


def fold(text: str) -> str:
    """Traditional to Simplified, full width to plain, accents off. Letter case and length are kept."""
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: run[0].translate(_FOLDING), text)


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED(word))


def split(text: str) -> tuple[list[str], list[str]]:
    """The words in order, and each identifier of several words as one: `max_size` and `maxSize` give `maxsize`."""
    words: list[str] = []
    wholes: list[str] = []
    for name in _NAME.findall(fold(unicodedata.normalize("NFKC", text))):
        if name.isalnum() and (len(name) == 1 or name[1:].islower() or not name.isascii()):
            words.append(name.lower())
            continue
        parts = _PART.findall(name) if name.isascii() else re.findall(_LETTERS, name)
        words += [part.lower() for part in parts]
        if len(parts) > 1 or name[-1] in "+#":
            wholes.append("".join(parts).lower() + {"+": "pp", "#": "sharp"}.get(name[-1], ""))
    return words, wholes


def indexed(text: str) -> str:
    """The words of `split`, with spaces or punctuation between them. FTS5 does the rest, and faster."""
    text = fold(unicodedata.normalize("NFKC", text))
    wholes: list[str] = []

    def parted(name: re.Match[str]) -> str:
        words, whole = _split_name(name[0])
        wholes.append(whole)
        return words

    text = _COMPOUND.sub(parted, text if text.isascii() else _UNSPACED_CHAR.sub(r" \g<0> ", text))
    return " ".join([text, *wholes]).lower()


@lru_cache(maxsize=20_000)
def _split_name(name: str) -> tuple[str, str]:
    if name.isascii() and name[0].isalnum() and name[-1].isalnum():
        parts = [] if name.isalnum() and name[1:].islower() else _PART.findall(name)
        if len(parts) > 1:
            return " ".join(parts).lower(), "".join(parts).lower()
    words, wholes = split(name)
    return " ".join(words), " ".join(wholes)


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """Rough, for comparing statements. The index has its own stemmer."""
    return re.sub(r"(?<=[a-z]{2})([b-z])\1$", r"\1", re.sub(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$", "", word))
