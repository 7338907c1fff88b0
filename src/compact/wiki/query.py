"""Turns what someone typed into FTS5 phrases. Only words reach SQLite, each in quotes."""

from collections.abc import Callable
from itertools import pairwise

from msgspec import Struct

from compact.wiki.glossary import equivalents
from compact.wiki.jargon import trade_words
from compact.wiki.words import STOP_WORDS, converter, is_unspaced, split, stem

MAX_QUERY_CHARS = 1_000
_MAX_WORDS = 48
_MIN_PREFIX_CHARS = 2
_PAIR_WEIGHT = 0.5
_TRADE_WEIGHT = 0.65
_QUESTION_WORDS = 5
# Questions are full of these, and they are rare enough in a record of work to pass for clues.
_FILLER_WORDS = (
    "actually again ago also bit but each even ever happen happened just much now once one other out really said say "
    "some something still thing things though up very way while"
)
_FILLERS = frozenset(_FILLER_WORDS.split())


class Phrase(Struct, frozen=True):
    match: str
    weight: float = 1
    is_word: bool = False
    """One of those that were typed, and not a second way to match some of them."""
    is_equivalent: bool = False
    """It comes from the glossary."""


def phrases_of(query: str, glossary: str, is_known: Callable[[str], bool], *, typing: bool) -> list[Phrase]:
    """Any word matches. Words side by side and whole identifiers count again, which ranks closer matches first."""
    words, wholes = (found[:_MAX_WORDS] for found in split(query))
    if not words:
        return []
    telling = [word for word in words if word not in STOP_WORDS]
    telling = [word for word in telling if word not in _FILLERS] or telling or words
    unfinished = words[-1] if typing and query[-1].isalnum() and len(words[-1]) >= _MIN_PREFIX_CHARS else ""

    def word_or_prefix(word: str) -> str:
        is_prefix = word == unfinished or (len(word) > 3 and not is_known(word))
        return f'"{word}"' + "*" * is_prefix

    phrases = [Phrase(word_or_prefix(word), is_word=True) for word in telling]
    phrases += [Phrase(word_or_prefix(whole)) for whole in wholes]
    phrases += [
        Phrase(f'"{a} {b}"', 1 if is_unspaced(a) else _PAIR_WEIGHT)
        for a, b in pairwise(words)
        if a in telling and b in telling
    ]
    terms = (" ".join(split(term)[0]) for term in equivalents(glossary, words))
    phrases += [Phrase(f'"{term}"', is_equivalent=True) for term in terms if term]
    if len(words) >= _QUESTION_WORDS:
        typed = set(map(stem, words))
        phrases += [Phrase(f'"{word}"', _TRADE_WEIGHT) for word in trade_words(words) if stem(word) not in typed]
    if any(map(is_unspaced, words)):
        # Taiwan has words of its own: 快取 for 缓存. They are only added, since the conversion also guesses.
        mainland = split(converter("tw2sp").convert("".join(words)))[0][:_MAX_WORDS]
        pairs = ((a, b) for a, b in pairwise(mainland) if is_unspaced(a) and a not in words and b not in words)
        phrases += [Phrase(f'"{a} {b}"') for a, b in pairs]
    return list({phrase.match: phrase for phrase in reversed(phrases)}.values())
