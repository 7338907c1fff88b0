"""Lists of phrases that hint at what a sentence does."""

import re
from functools import cache

from compact.wiki.words import fold

_NOT_INSIDE_A_WORD = r"(?!(?<=[A-Za-z])[A-Za-z])"


def cue(phrases: str) -> re.Pattern[str]:
    """Matches any of the phrases as whole words, in any letter case.

    Each is a regular expression. A line's end or a bar between spaces parts them. Chinese is written in Simplified.
    """
    choices = "|".join(re.split(r"\s*\n\s*| \| ", phrases.strip())).replace("'", "['’]")
    return re.compile(f"{_NOT_INSIDE_A_WORD}(?:{choices}){_NOT_INSIDE_A_WORD}", re.IGNORECASE)


def mentions(text: str, pieces: str) -> bool:
    """Whether it holds one of these pieces, which `|` parts. It spares most text the slower patterns."""
    return any(map(fold(text).lower().__contains__, _parted(pieces)))


@cache
def _parted(pieces: str) -> list[str]:
    return pieces.split("|")
