"""Retrieval terms: the paths, symbols, errors and commands in a text, by which someone would look for it."""

import re
from collections.abc import Iterable

from compact.wiki.markup import CODE_SPAN
from compact.wiki.words import STOP_WORDS, UNSPACED

MAX_TERMS = 10
_FEWEST_TERMS = 3
_MAX_TERM_CHARS = 80
_EXTENSIONS = (
    "py|pyi|js|jsx|mjs|cjs|ts|tsx|go|rs|rb|java|kt|swift|c|h|cc|cpp|hpp|cs|php|ex|exs|lua|zig|dart|scala|sh|sql|vue|"
    "svelte|astro|html|css|scss|md|mdx|txt|json|jsonl|toml|yaml|yml|ini|cfg|conf|xml|lock|mod|proto|tf|nix|gradle"
)
PATH = re.compile(rf"(?<![\w/.@~-])[\w/.@~-]{{0,200}}\w\.(?:{_EXTENSIONS})\b(?![\w/(])", re.ASCII)
SYMBOL = re.compile(
    r"(?<![\w/.-])(?:[A-Za-z]\w{0,40}_\w{1,60}|[A-Za-z][a-z0-9]{1,30}[A-Z][A-Za-z0-9]{1,60}|--[a-z][\w-]{2,40}"
    r"|[A-Z]{1,4}\d{3,5}|E[A-Z]{5,12})(?![\w/])",
    re.ASCII,
)
_PHRASE_BREAK = re.compile(
    rf"[^\w{UNSPACED} '’-]|\b(?:{'|'.join(word for word in STOP_WORDS if word.isascii())}|always|never|not|don['’]t|"
    r"use|please|now|instead|before|after|because|must|make sure)\b(?!['’])|以后|永远|总是|不要|必须|使用|请|都|的"
)


def terms_of(text: str, given: Iterable[str] = ()) -> tuple[str, ...]:
    """`given` ones come first. A text that names little also gets its key phrases."""
    prose = CODE_SPAN.sub(" . ", text)
    spans = (span[2] for span in CODE_SPAN.finditer(text))
    named = [*given, *(span for span in spans if len(span) > 2), *PATH.findall(prose), *SYMBOL.findall(prose)]
    terms = [term.strip() for term in named if 0 < len(term.strip()) <= _MAX_TERM_CHARS and "REDACTED" not in term]
    if len(terms) < _FEWEST_TERMS:
        phrases = (
            phrase.strip(" '’-") for phrase in _PHRASE_BREAK.split(SYMBOL.sub(".", PATH.sub(".", prose[:200])).lower())
        )
        terms += sorted(
            (phrase for phrase in phrases if 1 < len(phrase) <= 40 and (" " in phrase or not terms)),
            key=len,
            reverse=True,
        )[: _FEWEST_TERMS - len(terms)]
    return tuple(dict.fromkeys(terms))[:MAX_TERMS]
