"""Whether two statements say the same, or cannot both hold. In doubt they are simply two findings."""

import re
from collections.abc import Iterator, Set
from itertools import groupby, pairwise

from msgspec import Struct

from compact.wiki.words import STOP_WORDS, fold, is_unspaced, split, stem

_CLAUSE_END = re.compile(r"[,;:!?，；。！？—]|\.(?:\s|$)|\bbut\b|而是|(?=\b(?:and|so) (?:always|use)\b)")
_NEGATION = re.compile(
    r"\b(?:never|not|no longer|no|cannot|dont|avoid|stop|without|instead of|rather than|\w+n['’]t)\b"
    r"|不要再?|不再|不准|不许|不能|不得|禁止|避免|切勿|而不是|(?<![特区分类识级性个告])别再?|不(?=用|使用|是)"
)
_FILLER = re.compile(
    r"\b(?:from now on|going forward|in (?:the )?future|(?:in|for) this (?:project|repo\w*|codebase)|make sure|"
    r"always|ever|please|remember|must|actually|instead|again|anymore|now|just|also|only|here|all|ok(?:ay)?|"
    r"us(?:e[sd]?|ing)|prefer)\b"
    r"|从现在开始|从现在起|以后|今后|永远|总是|始终|一律|务必|必须|一定要|记住|请|都要?|改用|使用|用|的"
)
_OBJECT_OF_USE = re.compile(r"\b(?:use[sd]?|prefer) (?:the |an? )?`?([\w.+-]+)`? (?:for|as|to)\b")
_NUMBER = re.compile(r"\d")
_RIVALS = [
    set(group.split())
    for group in (
        "npm pnpm yarn bun",
        "pip uv poetry pipenv conda",
        "tab spac",
        "singl doubl",
        "jest vitest mocha",
        "pytest unittest",
        "mysql postgr postgresql sqlit mongodb",
        "english chines japanes german french spanish 中文 英文",
        "rebas merg",
        "enabl disabl",
        "tru fals",
    )
]
_MAX_WORDS_IN_A_DISPUTE = 20
_LONG_STATEMENT_WORDS = 14


class Claim(Struct, frozen=True):
    affirmed: frozenset[str]
    denied: frozenset[str]
    chosen: str = ""
    """The X of "use X for Y"."""

    @property
    def words(self) -> frozenset[str]:
        return self.affirmed | self.denied

    @property
    def subjects(self) -> frozenset[str]:
        """Two claims in dispute share one of these."""
        return self.words | {min(rivals) for rivals in _RIVALS if rivals & self.words}

    @property
    def marks(self) -> frozenset[str]:
        return self.affirmed | {f"!{word}" for word in self.denied}


def claim_of(statement: str) -> Claim:
    text = fold(statement).lower()
    affirmed: set[str] = set()
    denied: set[str] = set()
    for clause in _CLAUSE_END.split(text):
        before, *after = _NEGATION.split(clause)
        affirmed.update(_content(before))
        denied.update(_content(" ".join(after)))
    chosen = _OBJECT_OF_USE.search(text)
    return Claim(frozenset(affirmed), frozenset(denied), stem(chosen[1]) if chosen else "")


def is_same(one: Set[str], other: Set[str]) -> bool:
    """For two sets of marks, or of their hashes. A short statement may gain a word, but not swap one."""
    shared, longer = len(one & other), max(len(one), len(other))
    if longer >= _LONG_STATEMENT_WORDS:
        return shared >= 0.8 * longer
    return shared > 0 and shared == min(len(one), len(other)) and shared >= 0.75 * longer


def dispute(one: Claim, other: Claim) -> str:
    """What exactly the two disagree on, or nothing."""
    if max(len(one.marks), len(other.marks)) > _MAX_WORDS_IN_A_DISPUTE:
        return ""
    return _denial(one, other) or _denial(other, one) or _swap(one, other)


def _denial(denier: Claim, other: Claim) -> str:
    refused = (denier.denied - denier.affirmed) & (other.affirmed - other.denied)
    unrelated = other.affirmed - denier.denied - denier.affirmed
    if (
        refused
        and denier.denied <= other.affirmed | other.denied
        and (len(unrelated) <= len(refused) or denier.denied == {other.chosen})
    ):
        return f"one affirms what the other denies ({', '.join(sorted(refused))})"
    return ""


def _swap(one: Claim, other: Claim) -> str:
    """The same sentence with another value in it."""
    mine, theirs = one.affirmed - other.affirmed, other.affirmed - one.affirmed
    shared = one.affirmed & other.affirmed
    if not (mine and theirs):
        return ""
    values = f"{' '.join(sorted(mine))} or {' '.join(sorted(theirs))}"
    if len(shared) >= 2 and one.denied == other.denied and all(map(_NUMBER.match, mine | theirs)):
        return values
    if len(mine) > 1 and len(theirs) > 1:
        return ""
    if len(mine | theirs) <= 3 and any(mine & rivals and theirs & rivals for rivals in _RIVALS):
        return values
    return values if shared and mine == {one.chosen} and theirs == {other.chosen} else ""


def _content(text: str) -> Iterator[str]:
    for piece in _FILLER.split(text):
        for unspaced, run in groupby(split(piece)[0], is_unspaced) if piece.strip() else ():
            words = list(run)
            if unspaced and len(words) > 1:
                yield from map("".join, pairwise(words))
            else:
                yield from (stem(word) for word in words if word not in STOP_WORDS)
