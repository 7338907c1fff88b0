"""What becomes of an earlier finding when a later one, or a later session, says otherwise."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from compact.wiki import writer
from compact.wiki.claims import claim_of, dispute
from compact.wiki.drafts import Drafts
from compact.wiki.findings import EVIDENCE, SUGGESTION, Page
from compact.wiki.markup import clip, code, inline
from compact.wiki.terms import PATH, SYMBOL

_DISPUTABLE = ("rule", "decision", "fact", SUGGESTION)
_PERISHABLE = ("decision", "fact", "command", "question")
_MAX_STATEMENT_CHARS = 500
_NEWEST_FOR_A_WORD = 25
_MOST_CONTESTS = 3


class Disputes:
    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self.claim_of = cache(claim_of)

    def settle(self, page: Page) -> None:
        """The user's later word replaces an earlier one, as does a later decision. Otherwise both sides stand."""
        for other in self._rivals(page):
            page = self._drafts.pages[page.path]
            if matter := dispute(self.claim_of(page.statement), self.claim_of(other.statement)):
                older, newer = sorted((other, page), key=lambda one: (one.date, one is page))
                if page.label == SUGGESTION:
                    # It may have been meant for one task only, so it casts doubt on a rule and replaces nothing.
                    if other.label == "rule" and newer is page:
                        self._contest(other, page, matter)
                elif _overrules(newer, older):
                    self._supersede(older, newer)
                elif max(len(older.contested_by), len(newer.contested_by)) < _MOST_CONTESTS:
                    self._contest(older, newer, matter)
                    self._contest(newer, older, matter)
        if page.label == "fix":
            self._close_defects(page)
        if page.is_finding:
            self._take_in(page, self._by_word, self._by_name)

    def note_removals(self, removed: dict[str, str], session: Page) -> None:
        """`removed` has the date at which each name left the code. What was said of it before no longer holds."""
        for name, date in removed.items():
            for page in self._current(self._by_name.get(name, ())):
                if page.date < date and page.evidence != "user-stated" and not page.superseded_by:
                    remark = f", which removed {code(name)}."
                    self._drafts.edit(page, writer.relating(page, "Superseded by", session, remark))

    def note_changes(self, files: Iterable[str], session: Page) -> None:
        """A defect that was only diagnosed is not known to be there once a later session has changed its file."""
        for file in files:
            for page in self._current(
                path
                for name in {file, file.rpartition("/")[2]}
                for path in self._by_name.get(name, ())[-_NEWEST_FOR_A_WORD:]
            ):
                is_earlier = page.date < session.date and all(one.session != session.session for one in page.sources)
                if _is_defect(page) and is_earlier and not page.superseded_by:
                    self._drafts.edit(
                        page, writer.relating(page, "Superseded by", session, f", which changed {code(file)}.")
                    )

    def _close_defects(self, fix: Page) -> None:
        """A root cause that was only found is no fact any more once the same things have been mended."""
        names = _names(fix)
        for page in self._current(path for name in names for path in self._by_name.get(name, ())[-_NEWEST_FOR_A_WORD:]):
            is_defect = page.label == "question" or _is_defect(page)
            if is_defect and page.date <= fix.date and len(names & _names(page)) > 1 and not page.superseded_by:
                self._supersede(page, fix)

    def _supersede(self, older: Page, newer: Page) -> None:
        if newer.id not in older.superseded_by:
            edit = self._drafts.edit
            newer = edit(self._drafts.pages[newer.path], writer.unrelating(older))
            older = edit(older, writer.unrelating(newer))
            edit(older, writer.relating(older, "Superseded by", newer))
            edit(newer, writer.relating(newer, "Supersedes", older))

    def _contest(self, page: Page, rival: Page, matter: str) -> None:
        if rival.id not in page.contested_by and (page.label != "rule" or rival.evidence == "user-stated"):
            side = f"{rival.evidence or 'written by hand'}, {rival.date[:10] or 'undated'}"
            said = "" if rival.statement == rival.title else f" It says: {inline(clip(rival.statement, 300))}"
            remark = f" ({side}). In dispute: {inline(matter)}.{said}"
            self._drafts.edit(page, writer.relating(page, "Contested by", rival, remark))

    def _rivals(self, page: Page) -> Iterator[Page]:
        paths = (path for word in self._words(page) for path in self._by_word.get(word, ())[-_NEWEST_FOR_A_WORD:])
        return self._current(path for path in paths if path != page.path)

    def _current(self, paths: Iterable[str]) -> Iterator[Page]:
        pages = (self._drafts.pages.get(path) for path in sorted(set(paths)))
        return (page for page in pages if page and page.status != "superseded")

    def _words(self, page: Page) -> frozenset[str]:
        is_disputable = page.label in _DISPUTABLE and len(page.statement) <= _MAX_STATEMENT_CHARS
        return self.claim_of(page.statement).subjects if is_disputable else frozenset()

    @property
    def _by_word(self) -> dict[str, list[str]]:
        return self._lookup[0]

    @property
    def _by_name(self) -> dict[str, list[str]]:
        return self._lookup[1]

    @cached_property
    def _lookup(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Paths by word and by name, so that a finding is compared with few others."""
        lookup = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for page in sorted((page for page in self._drafts.pages.values() if page.is_finding), key=lambda p: p.date):
            self._take_in(page, *lookup)
        return lookup

    def _take_in(self, page: Page, by_word: dict[str, list[str]], by_name: dict[str, list[str]]) -> None:
        for lookup, keys in (
            (by_word, self._words(page)),
            (by_name, _names(page) if page.label in _PERISHABLE else ()),
        ):
            for key in keys:
                if page.path not in lookup[key][-_NEWEST_FOR_A_WORD:]:
                    lookup[key].append(page.path)


def _is_defect(page: Page) -> bool:
    return page.label == "fact" and "root cause" in page.statement[:30].lower()


def _names(page: Page) -> set[str]:
    text = f"{page.title} {page.statement}"
    return {*PATH.findall(text), *SYMBOL.findall(text)}


def _overrules(newer: Page, older: Page) -> bool:
    if newer.evidence == "user-stated":
        return newer.label != "fact" or older.label == "fact"
    strength: dict[str, int] = {kind: -place for place, kind in enumerate(EVIDENCE)}
    is_as_strong = strength.get(newer.evidence, -9) >= strength.get(older.evidence, 0)
    return newer.label == older.label == "decision" and is_as_strong
