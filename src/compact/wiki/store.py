"""One wiki, as commands, tools and the screen use it. Reading never writes into its folder."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from compact.errors import CompactError
from compact.wiki import glossary
from compact.wiki.files import page_text, split_front_matter
from compact.wiki.findings import LABELS, Finding, Hit, Page, Source, iso_date
from compact.wiki.index import Index
from compact.wiki.query import MAX_QUERY_CHARS

if TYPE_CHECKING:
    from compact.wiki.update import Update

MAX_STATEMENT_CHARS = 4_000


class Wiki:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = Index(folder)

    def refresh(self) -> bool:
        """Brings the index up to date with the folder. True if anything had changed."""
        return self.folder.is_dir() and self.index.refresh()

    def search(self, query: str, label: str = "", limit: int = 10, *, typing: bool = False) -> list[Hit]:
        """Best first, and superseded findings last.

        While `typing`, the last word may be unfinished, and the folder is not looked at again: call `refresh`.
        """
        if len(query) > MAX_QUERY_CHARS:
            raise CompactError(f"A query may have at most {MAX_QUERY_CHARS:,} characters.")
        if not self.folder.is_dir():
            return []
        if not typing:
            self.refresh()
        try:
            terms = page_text(self.folder / glossary.PATH)
        except OSError:
            terms = glossary.FIRST_TEXT
        return self.index.search(query, terms, label.lower(), max(limit, 0), typing=typing)

    def pages(self, label: str = "") -> list[Page]:
        """Findings and the pages that people wrote, newest first."""
        pages = [page for page in self._every_page(label.lower()) if not page.kind]
        return sorted(pages, key=lambda page: (page.date, page.path), reverse=True)

    def broken_pages(self) -> list[Page]:
        """Those that we leave as they are, as of the last refresh."""
        return self.index.pages(broken=True) if self.folder.is_dir() else []

    def find(self, name: str) -> Page:
        """By id or a prefix of it, by path, by file name or by title."""
        pages, wanted = self._every_page(), name.strip().replace("\\", "/").lower()
        wanted = wanted.removeprefix(f"{self.folder.as_posix().lower()}/").removeprefix("./")
        for matches in (
            [page for page in pages if wanted == page.id or page.path.lower() in (wanted, f"{wanted}.md")],
            [page for page in pages if f"/{page.path.lower()}".endswith((f"/{wanted}", f"/{wanted}.md"))],
            [page for page in pages if page.title.lower() == wanted],
            [page for page in pages if len(wanted) >= 4 and page.id.startswith(wanted)],
        ):
            if wanted and len(matches) == 1:
                return matches[0]
            if wanted and matches:
                raise CompactError(f"{name!r} fits several pages: {', '.join(page.path for page in matches[:5])}.")
        raise CompactError(f"There is no page {name[:200]!r} in {self.folder}. To see them all: compact wiki list")

    def read(self, page: Page, *, body_only: bool = False) -> str:
        from compact.wiki.markup import safe

        try:
            text = safe(page_text(self.folder / page.path))
        except OSError as error:
            raise CompactError(f"Cannot read {self.folder / page.path}: {error.strerror}.") from error
        return split_front_matter(text)[1].lstrip("\n") if body_only else text

    def add(
        self,
        statement: str,
        label: str = "fact",
        *,
        by: Literal["user", "agent"] = "user",
        title: str = "",
        terms: Sequence[str] = (),
        assistant: str = "",
        session: str = "",
    ) -> Page:
        """The page that now holds the statement, which is an earlier one if the wiki already had this lesson."""
        known_label = next((known for known in LABELS if known == label.strip().lower()), None)
        if known_label is None:
            raise CompactError(f"There is no label {label!r}. Choose one of: {', '.join(LABELS)}.")
        if known_label == "rule" and by != "user":
            raise CompactError("Only the user can set a rule. Add it as a decision or a fact.")
        if not any(map(str.isalnum, statement)) or len(statement) > MAX_STATEMENT_CHARS:
            raise CompactError(f"A finding needs some words, and at most {MAX_STATEMENT_CHARS:,} characters.")
        evidence = "user-stated" if by == "user" else "agent-claimed"
        source = Source(evidence=evidence, date=iso_date(time.time()), assistant=assistant, session=session)
        finding = Finding(label=known_label, statement=statement, title=title, terms=tuple(terms), source=source)
        with self.update() as update:
            page = update.file(finding, revive=by == "user")
        if page is None:
            raise CompactError("The user removed this finding from the wiki, so it was not added again.")
        return page

    def forget(self, page: Page) -> None:
        """Deletes the page. Reading a session again will not bring it back."""
        if page.kind:
            raise CompactError(f"{page.path} is not a finding. Edit the file instead.")
        with self.update() as update:
            update.forget(page)

    def remove_secrets(self) -> tuple[list[str], bool]:
        """The pages that held one, and whether the git history did. That is then started again."""
        from compact.wiki import repository, scrubbing
        from compact.wiki.update import locked

        if not self.folder.is_dir():
            return [], False
        with locked(self.folder):
            pages = scrubbing.scrub(self.folder)
            self.index.erase()
        if is_in_history := scrubbing.history_has_secret(self.folder):
            with self.update():
                pass
            with locked(self.folder):
                repository.restart_history(self.folder)
        return pages, is_in_history

    @contextmanager
    def update(self) -> Iterator["Update"]:
        """Changes made under one lock, which become one commit."""
        from compact.wiki.update import updating

        with updating(self.folder, self.index) as update:
            yield update

    def _every_page(self, label: str = "") -> list[Page]:
        self.refresh()
        return self.index.pages(label) if self.folder.is_dir() else []
