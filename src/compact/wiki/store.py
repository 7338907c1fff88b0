"""One wiki, as commands, tools and the screen use it. Reading never writes into its folder."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from compact.errors import CompactError
from compact.wiki import glossary
from compact.wiki.files import page_text, split_front_matter
from compact.wiki.findings import (
    CONVERSATION,
    CONVERSATIONS,
    LABELS,
    SUGGESTION,
    Filter,
    Finding,
    Hit,
    Page,
    Source,
    iso_date,
)
from compact.wiki.index import Index
from compact.wiki.places import without_project
from compact.wiki.query import MAX_QUERY_CHARS
from compact.wiki.ranking import SearchScope, ranked
from compact.wiki.settings import WikiSettings, oldest_kept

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

    def search(self, query: str, only: Filter | str = "", limit: int = 10, *, typing: bool = False) -> list[Hit]:
        """Findings and passages, best first. `only` may be just a label.

        While `typing`, the last word may be unfinished, and the folder is not looked at again: call `refresh`.
        """
        return [hit for _, hit in search_all([self], query, only, limit, typing=typing)]

    def glossary(self) -> str:
        try:
            return page_text(self.folder / glossary.PATH) + glossary.OWN_TERMS
        except OSError:
            return glossary.OWN_TERMS

    def pages(self, label: str = "") -> list[Page]:
        """Newest first. Without a label, the findings and the pages that people wrote."""
        pages = [page for page in self.every_page(label.lower()) if label or page.is_finding]
        return sorted(pages, key=lambda page: (page.date, page.path), reverse=True)

    def broken_pages(self) -> list[Page]:
        """Those that we leave as they are, as of the last refresh."""
        return self.index.pages(broken=True) if self.folder.is_dir() else []

    def has_conversations_to_tidy(self, settings: WikiSettings) -> bool:
        """Whether one is past its lifetime, or they are not shared as the settings say."""
        if not (self.folder / CONVERSATIONS).is_dir():
            return False
        if (self.folder / CONVERSATIONS / ".gitignore").exists() == settings.share_conversations:
            return True
        oldest = oldest_kept(settings)
        return bool(oldest) and any("" < page.date < oldest for page in self.every_page(CONVERSATION))

    def find(self, name: str) -> Page:
        """By id or a prefix of it, by path, by file name or by title; a session also by its id."""
        pages, wanted = self.every_page(), name.strip().replace("\\", "/").lower()
        wanted = wanted.removeprefix(f"{self.folder.as_posix().lower()}/").removeprefix("./")
        for matches in (
            [page for page in pages if wanted == page.id or page.path.lower() in (wanted, f"{wanted}.md")],
            [page for page in pages if f"/{page.path.lower()}".endswith((f"/{wanted}", f"/{wanted}.md"))],
            [page for page in pages if page.title.lower() == wanted and not page.kind],
            [page for page in pages if page.session.lower() == wanted],
            [page for page in pages if len(wanted) >= 4 and (page.id or page.session).lower().startswith(wanted)],
            [page for page in pages if page.title.lower() == wanted],
        ):
            if len(matches) == 2 and matches[0].session == matches[1].session != "":
                matches = [page for page in matches if page.kind == "session"]
            if wanted and len(matches) == 1:
                return matches[0]
            if wanted and matches:
                raise CompactError(f"{name!r} fits several pages: {', '.join(page.path for page in matches[:5])}.")
        raise CompactError(f"There is no page {name[:200]!r} in {self.folder}. To see them all: compact wiki list")

    def find_place(self, name: str, line: int = 1) -> tuple[Page, int]:
        """Results name a place as `path.md:LINE`."""
        place = re.fullmatch(r"(.+\.md):(\d{1,9})", name.strip())
        return (self.find(place[1]), int(place[2])) if place else (self.find(name), line)

    def read(self, page: Page, *, body_only: bool = False, line: int = 1) -> str:
        """From that line of the file on."""
        from compact.wiki import conversations
        from compact.wiki.markup import safe
        from compact.wiki.parser import whole_text

        try:
            text = whole_text(self.folder / page.path)
        except OSError as error:
            raise CompactError(f"Cannot read {self.folder / page.path}: {error.strerror}.") from error
        text = text if conversations.is_as_written(text) else safe(text)
        if line > 1:
            return conversations.from_line(text, line)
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

    def forget(self, page: Page) -> list[Page]:
        """Deletes a finding, or all that came from a session, and gives what went. No later reading brings it back."""
        if page.kind and not page.session:
            raise CompactError(f"{page.path} is not a finding or a session. Edit the file instead.")
        with self.update() as update:
            if page.kind:
                return update.forget_session(page.session)
            update.forget(page)
        return [page]

    def accept(self, suggestion: Page, statement: str = "") -> Page:
        """Makes it a rule, in its own words or in these."""
        if suggestion.label != SUGGESTION:
            raise CompactError(f"{suggestion.path} is not a suggestion. To see those: compact wiki review")
        if statement and (not any(map(str.isalnum, statement)) or len(statement) > MAX_STATEMENT_CHARS):
            raise CompactError(f"A rule needs some words, and at most {MAX_STATEMENT_CHARS:,} characters.")
        with self.update() as update:
            return update.accept(suggestion, statement) or suggestion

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

    def every_page(self, label: str = "") -> list[Page]:
        self.refresh()
        return self.index.pages(label) if self.folder.is_dir() else []


def search_all(
    wikis: Sequence[Wiki], query: str, only: Filter | str, limit: int, *, typing: bool = False
) -> list[tuple[Path, Hit]]:
    """Of several wikis, that of a project which the query names comes first."""
    if len(query) > MAX_QUERY_CHARS:
        raise CompactError(f"A query may have at most {MAX_QUERY_CHARS:,} characters.")
    scopes = []
    for wiki in (wiki for wiki in wikis if wiki.folder.is_dir()):
        if not typing:
            wiki.refresh()
        # A project's name says where to look. Its own pages seldom hold it, so there the rest is searched for.
        rest = without_project(query, wiki.folder).strip() if len(wikis) > 1 else ""
        is_named = rest not in ("", query.strip())
        scopes.append(SearchScope(wiki.index, rest or query, wiki.glossary(), is_named))
    wanted = Filter(label=only.lower()) if isinstance(only, str) else only
    return [(index.folder, hit) for index, hit in ranked(scopes, wanted, limit, typing=typing)]
