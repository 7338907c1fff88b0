"""Ranks findings and passages together, in one wiki or in several.

FTS5 scores one phrase at a time and the sums are made here. So a word's rarity can be that in all the wikis, and
we know how much of a query each result holds.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest

from msgspec import Struct

from compact.wiki.findings import Filter, Hit, Page
from compact.wiki.index import Index, page_of
from compact.wiki.query import Phrase, phrases_of
from compact.wiki.snippets import hit_for
from compact.wiki.words import is_unspaced

_MOST_MATCHES = 20_000
"""Rare words are looked up first. Past this many matches, a word only adds to the best of those found so far."""
_CANDIDATES = 300
_TOO_COMMON = 0.25
_REPEAT_SHARE = 0.9
_PROJECT_SHARE = 0.3
_PRIOR_PASSAGES = 100
_ANSWERS = 0.8
_WEAK = 0.45


class SearchScope(Struct, frozen=True):
    index: Index
    query: str
    glossary: str
    is_named: bool = False
    """The query names its project."""


class _Found(Struct):
    score: float
    coverage: float
    row: int
    page: Page
    scope: SearchScope
    phrases: list[Phrase]

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        """A finding that holds nearly all of the query comes first, and what no longer holds comes last."""
        answers = self.page.is_finding and self.coverage >= _ANSWERS
        return self.page.status == "superseded", not self.scope.is_named, not answers, -self.score


def ranked(scopes: Sequence[SearchScope], only: Filter, limit: int, *, typing: bool) -> list[tuple[Index, Hit]]:
    asked = [phrases_of(scope.query, scope.glossary, scope.index.knows, typing=typing) for scope in scopes]
    every = list(dict.fromkeys(phrase.match for phrases in asked for phrase in phrases))
    counts = [scope.index.frequencies(every) for scope in scopes]
    total = sum(size for size, _ in counts)
    holding = {match: sum(held[match] for _, held in counts) for match in every}
    rarity = {match: math.log(1 + (total - n + 0.5) / (n + 0.5)) for match, n in holding.items()}
    found = [
        one
        for scope, phrases, (size, held) in zip(scopes, asked, counts, strict=True)
        for one in _candidates(
            scope, phrases, only, _Counts(size, held, rarity, _affinity(phrases, size, held, total, holding)), limit
        )
    ]
    hits: list[tuple[Index, Hit]] = []
    shown: dict[str, set[int]] = defaultdict(set)
    texts: set[str] = set()
    for one in sorted(found, key=lambda one: (*one.rank, one.page.path, one.row)):
        if len(hits) >= limit:
            break
        rows = shown[f"{one.scope.index.folder}/{one.page.path}"]
        if one.row in rows or (rows and one.page.kind != "conversation"):
            continue
        passages = one.scope.index.around(one.row, one.page, rows)
        if one.page.kind == "conversation" and passages[one.row].text in texts:
            continue
        rows.update(passages)
        texts.update(passage.text for passage in passages.values())
        words = one.scope.index.matched_words(one.row, [phrase.match for phrase in one.phrases])
        hit = hit_for(one.page, passages, one.row, words, one.score, is_weak=one.coverage < _WEAK)
        if not _is_chance(hit, one.scope.query):
            hits.append((one.scope.index, hit))
    return hits


class _Counts(Struct, frozen=True):
    size: int
    held: dict[str, int]
    rarity: dict[str, float]
    affinity: float


def _affinity(phrases: list[Phrase], size: int, held: dict[str, int], total: int, holding: dict[str, int]) -> float:
    """How much more at home the words are in this wiki than in all. It tells which project a vague question means."""
    shares = ((held[phrase.match], holding[phrase.match] / total) for phrase in phrases if phrase.is_word and total)
    return sum(
        math.log((n + _PRIOR_PASSAGES * share) / (size + _PRIOR_PASSAGES) / share) for n, share in shares if share
    )


def _candidates(
    scope: SearchScope, phrases: list[Phrase], only: Filter, counts: _Counts, limit: int
) -> Iterator[_Found]:
    scores, covered = defaultdict[int, float](float), defaultdict[int, float](float)
    room, most = _MOST_MATCHES, max(_CANDIDATES, min(limit, 10_000) * 3)
    whole = sum(counts.rarity[phrase.match] for phrase in phrases if phrase.is_word) or 1
    for phrase in sorted(phrases, key=lambda phrase: counts.held[phrase.match]):
        held, rarity = counts.held[phrase.match], counts.rarity[phrase.match]
        among = nlargest(most, scores, key=scores.__getitem__) if held > room and scores else None
        if not held or (among and held > _TOO_COMMON * counts.size):
            whole -= rarity * bool(held and phrase.is_word)
            continue
        room -= held
        # FTS5 has multiplied by its own measure of rarity.
        factor = phrase.weight * rarity / max(math.log((counts.size - held + 0.5) / (held + 0.5)), 1e-6)
        for row, score in scope.index.scores(phrase.match, only, among, _MOST_MATCHES):
            scores[row] += score * factor
            covered[row] += rarity * phrase.is_word
    rows = nlargest(most, scores, key=scores.__getitem__)
    pages = scope.index.pages_at({page_of(row) for row in rows})
    at_home = math.exp(_PROJECT_SHARE * counts.affinity / max(sum(phrase.is_word for phrase in phrases), 1))
    found = []
    for row in rows:
        if (about := pages.get(page_of(row))) and (about.kind != "glossary" or any(p.is_equivalent for p in phrases)):
            score = scores[row] * at_home
            coverage = covered[row] / max(whole, 1e-9)
            found.append(_Found(score * _standing(about), coverage, row, about, scope, phrases))
    seen: dict[int, int] = defaultdict(int)
    for one in sorted(found, key=lambda one: -one.score):
        one.score *= _REPEAT_SHARE ** seen[page_of(one.row)]
        seen[page_of(one.row)] += 1
        yield one


def _standing(page: Page) -> float:
    """Session pages and suggestions repeat a conversation in fewer words, and a subagent reports to its parent."""
    if page.kind == "conversation":
        return 0.85 if page.parent else 1
    return 1 if page.is_finding else 0.1 if page.kind == "glossary" else 0.6


def _is_chance(hit: Hit, query: str) -> bool:
    """One character in common with a longer Chinese query says nothing."""
    is_one_character = len(hit.matched_words) == 1 and is_unspaced(next(iter(hit.matched_words)))
    return is_one_character and sum(map(is_unspaced, set(query))) > 2
