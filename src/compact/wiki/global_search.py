"""One search of several wikis. Their own scores cannot be compared: in a small wiki, no word is rare."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from compact.wiki.findings import Hit
from compact.wiki.places import without_project
from compact.wiki.store import Wiki
from compact.wiki.words import stem


def search_all(wikis: Sequence[Wiki], query: str, label: str, limit: int) -> list[tuple[Path, Hit]]:
    """By how rare the words that a page matches are in all of them together. A project that is named comes first."""
    # A project's name says where to look. Its own pages seldom hold it, so there the rest of the query is searched.
    rests = {wiki.folder: without_project(query, wiki.folder) for wiki in wikis}
    found = [
        (wiki.folder, hit) for wiki in wikis for hit in wiki.search(rests[wiki.folder].strip() or query, label, limit)
    ]
    if len({folder for folder, _ in found}) < 2:
        return found
    rarity = _rarities(wikis, {word for _, hit in found for word in hit.matched_words})

    def rank(pair: tuple[Path, Hit]) -> tuple[int, bool, float, float]:
        folder, hit = pair
        weight = math.fsum(rarity[root] for root in set(map(stem, hit.matched_words)))
        return hit.page.tier, rests[folder] == query, -weight, -hit.score

    return sorted(found, key=rank)[:limit]


def _rarities(wikis: Sequence[Wiki], words: set[str]) -> dict[str, float]:
    """By stem."""
    pages, holding = 0, Counter[str]()
    forms = {stem(word): word for word in sorted(words)}
    for wiki in (wiki for wiki in wikis if wiki.folder.is_dir()):
        count, counts = wiki.index.frequencies(list(forms.values()))
        pages += count
        holding.update(dict(zip(forms, counts, strict=True)))
    return {root: math.log((pages + 1) / (holding[root] + 0.5)) for root in forms}
