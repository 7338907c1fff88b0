"""Turns what someone typed into an FTS5 expression. Only words reach SQLite, each in quotes."""

from collections.abc import Callable
from itertools import pairwise

from compact.wiki.glossary import equivalents
from compact.wiki.words import STOP_WORDS, converter, is_unspaced, split

MAX_QUERY_CHARS = 1_000
_MAX_WORDS = 48
_MIN_PREFIX_CHARS = 2


def expression(query: str, glossary: str, is_known: Callable[[str], bool], *, typing: bool) -> str:
    """Any word matches. Words side by side and whole identifiers count again, which ranks closer matches first."""
    words, wholes = (found[:_MAX_WORDS] for found in split(query))
    if not words:
        return ""
    telling = [word for word in words if word not in STOP_WORDS] or words
    phrases = telling + wholes + [f"{a} {b}" for a, b in pairwise(words) if a in telling and b in telling]
    phrases += [" ".join(split(term)[0]) for term in equivalents(glossary, words)]
    if any(map(is_unspaced, words)):
        # Taiwan has words of its own: 快取 for 缓存. They are only added, since the conversion also guesses.
        mainland = split(converter("tw2sp").convert("".join(words)))[0][:_MAX_WORDS]
        phrases += [f"{a} {b}" for a, b in pairwise(mainland) if is_unspaced(a) and a not in words and b not in words]
    prefixes = [word for word in (*telling, *wholes) if len(word) > 3 and not is_known(word)]
    if typing and query[-1].isalnum():
        prefixes.append(words[-1])
    return " OR ".join(
        [f'"{phrase}"' for phrase in dict.fromkeys(phrases) if phrase]
        + [f'"{prefix}"*' for prefix in dict.fromkeys(prefixes) if len(prefix) >= _MIN_PREFIX_CHARS]
    )
