"""Changes to a wiki. One process makes them at a time, and it may be killed at any point.

Each file is replaced whole, and a page is written before the record that it was filed. So the worst that a kill
leaves is work that the next update does again.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from compact.errors import CompactError
from compact.files import private_dir, replace_file
from compact.wiki import (
    brief,
    conversations,
    filed,
    glossary,
    hints,
    listings,
    news,
    overview,
    repository,
    topic_prose,
    topics,
    writer,
)
from compact.wiki.claims import dispute
from compact.wiki.disputes import Disputes
from compact.wiki.drafts import Drafts
from compact.wiki.findings import CONVERSATION, CONVERSATIONS, SUGGESTION, Finding, Page, SessionNotes, Source, iso_date
from compact.wiki.index import Index
from compact.wiki.markup import clip, one_line, safe
from compact.wiki.parser import has_secret, whole_text
from compact.wiki.places import address_file, cache_dir, is_ours
from compact.wiki.redaction import MASK
from compact.wiki.settings import WikiSettings, oldest_kept
from compact.wiki.terms import terms_of

MAX_TITLE_CHARS = 110
MAX_QUOTE_CHARS = 240
_MAX_SOURCES = 8
_LOCK_SECONDS = 120


@contextmanager
def updating(folder: Path, index: Index) -> Iterator["Update"]:
    with locked(folder):
        _remove_drafts(private_dir(folder))
        index.refresh()
        update = Update(folder, index.pages())
        yield update
        update.finish()
        index.refresh(update.drafts.parsed)
        if update.has_erased:
            index.purge()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        with FileLock(private_dir(cache_dir(folder)) / "lock", timeout=_LOCK_SECONDS, mode=0o600):
            yield
    except Timeout as error:
        raise CompactError(f"Another process has been writing to {folder} for too long. Try again.") from error
    except OSError as error:
        raise CompactError(f"Cannot write to the wiki in {folder}: {error.strerror}.") from error


class Update:
    def __init__(self, folder: Path, pages: list[Page]) -> None:
        self._folder, self.drafts = folder, Drafts(folder, pages)
        self._pages = self.drafts.pages
        self._filed, self.disputes = filed.Filed(folder), Disputes(self.drafts)
        self._changes: list[tuple[str, str]] = []
        self._seen_again: dict[str, str] = {}
        self._questions = [page.path for page in pages if page.label == "question"]
        # An earlier release filed some with a secret in them, so that their hashed words are not today's.
        self._masked = {(page.label, page.statement): page.id for page in pages if MASK in page.statement and page.id}
        self.added, self.has_erased = 0, False

    def file(self, finding: Finding, *, revive: bool = False) -> Page | None:
        """Adds a page, or a source to the page that says the same. None if that page was forgotten."""
        finding = _fit_to_store(finding)
        if finding.label == SUGGESTION and self._filed.like("rule", finding.gist or finding.statement):
            finding = msgspec.structs.replace(finding, label="rule")
        source, gist = finding.source, finding.gist or finding.statement
        alike = self._filed.like(finding.label, gist)
        ids = (*alike, writer.finding_id(finding), self._masked.get((finding.label, finding.statement), ""))
        page = next((page for id in ids if (page := self.drafts.with_id(id))), None)
        if page and dispute(self.disputes.claim_of(page.statement), self.disputes.claim_of(finding.statement)):
            page, alike = None, [id for id in alike if self._filed.has(id, source)]
        if alike and not page and not revive:
            return None
        if page and (page.problem or (self._filed.has(page.id, source) and not revive)):
            return page
        if page is None and (self._folder / (path := writer.finding_path(finding))).exists():
            return self._pages.get(path)
        page = self._confirmed(page, source) if page else self._added(finding, is_asked_for=revive)
        self._filed.note(page.id, source, finding.label, gist)
        if page.label == SUGGESTION and finding.corrects and _is_repeated(page):
            return self.accept(page, is_asked_for=False)
        return self._pages[page.path]

    def accept(self, suggestion: Page, statement: str = "", *, is_asked_for: bool = True) -> Page | None:
        """Makes it a rule, in its own words or in these."""
        self._erase(suggestion)
        sources = suggestion.sources or (Source(evidence="user-stated", date=iso_date(time.time())),)
        rule = None
        for source in sources:
            finding = Finding(label="rule", statement=statement or suggestion.statement, source=source)
            rule = self.file(finding, revive=is_asked_for)
        return rule

    def record(self, notes: SessionNotes, settings: WikiSettings) -> None:
        """Files what a session taught, and writes its conversation and its own page."""
        if self._filed.is_forgotten(notes.id) or (notes.parent_id and self._filed.is_forgotten(notes.parent_id)):
            return
        if is_kept := settings.conversations and bool(notes.conversation) and notes.date >= oldest_kept(settings):
            self._keep_conversation(notes, settings)
        found = {page.path: page for finding in notes.findings if (page := self.file(finding))}
        if notes.parent_id and not found:
            return
        listing = overview.session_listing(notes, found.values(), has_conversation=is_kept)
        is_new = listing.path not in self._pages
        if self.drafts.list(listing):
            self._changes.append(("Add" if is_new else "Update", f"session {notes.id[:8]}"))
        session = self._pages[listing.path]
        self.disputes.note_removals(notes.removed, session)
        self.disputes.note_changes(notes.files, session)
        # A question from the session's last answer is no longer known to be open once the session has gone on.
        for page in () if is_new else [self._pages[path] for path in self._questions if path in self._pages]:
            asked = {(s.session, s.evidence, 0 < s.step < notes.epochs[-1].last_step) for s in page.sources}
            if asked == {(notes.id, "agent-claimed", True)} and page.path not in found and not page.superseded_by:
                self.drafts.edit(page, writer.relating(page, "Superseded by", session, ", which went on."))
                self._changes.append(("Close", f"question {page.id}"))

    def apply(self, settings: WikiSettings) -> None:
        """Deletes the conversations that are past their lifetime, and lets the others into git or keeps them out."""
        oldest = oldest_kept(settings)
        for page in [page for page in self._pages.values() if page.kind == CONVERSATION and "" < page.date < oldest]:
            self.drafts.delete(page.path)
            self.has_erased = True
        if (self._folder / CONVERSATIONS).is_dir():
            self._guard_conversations(settings)

    def forget(self, page: Page) -> None:
        self._filed.note(page.id or "-", Source(), page.label or "-", page.statement)
        self._filed.save()
        self._changes.append(("Forget", f"{page.label or 'page'} {page.id}".strip()))
        self._erase(page)

    def forget_session(self, session_id: str) -> list[Page]:
        """Its page, its conversation and its subagents', and the findings that no other session gave."""
        own = [page for page in self._pages.values() if page.kind and session_id in (page.session, page.parent)]
        ids = {session_id, *(page.session for page in own)}
        own = [page for page in self._pages.values() if page.kind and page.session in ids]
        for one in ids:
            self._filed.forget_session(one)
        self._filed.save()
        for page in [page for page in self._pages.values() if any(source.session in ids for source in page.sources)]:
            if all(source.session in ids for source in page.sources):
                own.append(page)
            for session in () if page in own else [one for one in own if one.kind == "session"]:
                page = self.drafts.edit(page, writer.dropping_sources(session))
        for page in own:
            self._erase(page)
        self._changes.append(("Forget", f"session {session_id[:8]}"))
        return own

    def finish(self) -> None:
        for path, date in self._seen_again.items():
            if path in self._pages and date > self._pages[path].date:
                self.drafts.edit(self._pages[path], writer.dating(date))
        if not (self._folder / filed.PATH).exists():
            for path, text in ((glossary.PATH, glossary.EMPTY_TEXT), (".gitattributes", repository.ATTRIBUTES)):
                if not (self._folder / path).exists():
                    replace_file(self._folder / path, text.encode())
        terms = self.drafts.text(page) if (page := self._pages.get(glossary.PATH)) else None
        if terms and (cleaned := glossary.without_own_terms(terms)) != terms:
            self.drafts.write(glossary.PATH, cleaned)
        self._filed.save()
        pages = list(self._pages.values())
        self._write_listings(pages)
        if is_ours(self._folder):
            repository.commit(self._folder, self._message(), self._may_commit)
        replace_file(address_file(self._folder), os.fsencode(self._folder))
        hints.prepare(self._folder, pages)
        brief.prepare(self._folder, [page for page in pages if page.is_finding or page.kind == "session"])

    def _added(self, finding: Finding, *, is_asked_for: bool) -> Page:
        page = self.drafts.write(writer.finding_path(finding), writer.new_page(finding))
        self._changes.append(("Add", f"{page.label} {page.id}"))
        self.added += page.is_finding
        if page.label == "question":
            self._questions.append(page.path)
        if page.label == "rule":
            for id in self._filed.like(SUGGESTION, finding.gist or finding.statement):
                if (suggestion := self.drafts.with_id(id)) and suggestion.label == SUGGESTION:
                    self._erase(suggestion)
            if not is_asked_for:
                news.note_rule(self._folder, page.id, page.title)
        self.disputes.settle(page)
        return page

    def _confirmed(self, page: Page, source: Source) -> Page:
        """A page lists only so many sources. After that, only its date moves on."""
        if len(page.sources) >= _MAX_SOURCES and page.status != "superseded":
            self._seen_again[page.path] = max(source.date, self._seen_again.get(page.path, ""))
            return page
        if not any(_is_same_place(source, known) for known in page.sources) or page.status == "superseded":
            page = self.drafts.edit(page, writer.adding_source(source))
            self._changes.append(("Confirm", f"{page.label} {page.id}"))
        self.disputes.settle(page)
        return page

    def _keep_conversation(self, notes: SessionNotes, settings: WikiSettings) -> None:
        self._guard_conversations(settings)
        path = writer.conversation_path(notes.assistant, notes.id)
        earlier = whole_text(self._folder / path) if (self._folder / path).is_file() else None
        if (text := conversations.page_text(notes, earlier)) != earlier:
            self.drafts.save(path, text)

    def _guard_conversations(self, settings: WikiSettings) -> None:
        ignore = self._folder / conversations.IGNORE_PATH
        if settings.share_conversations:
            ignore.unlink(missing_ok=True)
        elif not ignore.exists():
            self.drafts.save(conversations.IGNORE_PATH, conversations.IGNORE_TEXT)

    def _erase(self, page: Page) -> None:
        self.drafts.delete(page.path)
        self.has_erased |= page.label != SUGGESTION
        sessions = {writer.session_path(source.assistant, source.session) for source in page.sources}
        for other in list(self._pages.values()):
            if page.label != SUGGESTION and (other.path in sessions or other.kind in ("index", "topic")):
                text = self.drafts.text(other) or ""
                if (unlinked := listings.without_links_to(text, page.path)) != text:
                    self.drafts.write(other.path, unlinked)
            elif {page.id, page.path} & {*other.superseded_by, *other.contested_by} or other.id in page.superseded_by:
                self.drafts.edit(other, writer.unrelating(page))

    def _write_listings(self, pages: list[Page]) -> None:
        found = topics.topics_in(pages)
        wanted = topics.topic_listings(found, pages, topic_prose.lines(self._folder, self._pages))
        wanted.append(overview.index_listing(pages, [topic.item(overview.INDEX) for topic in found]))
        wanted.append(overview.sessions_listing(pages))
        for listing in wanted:
            self.drafts.list(listing)
        paths = {listing.path for listing in wanted}
        for page in (page for page in pages if page.kind == "topic" and page.path not in paths):
            if (text := self.drafts.text(page)) and not listings.has_hand_edits(text):
                self.drafts.delete(page.path)
            else:
                self.drafts.list(listings.Listing(page.path, "", {"": [f"# {page.title}"]}))

    def _may_commit(self, path: str) -> bool:
        """A page into which someone typed a secret stays out of git. `wiki lint` names it."""
        if path in (filed.PATH, ".gitattributes") or not (self._folder / path).exists():
            return True
        if path.startswith(f"{CONVERSATIONS}/") and (self._folder / conversations.IGNORE_PATH).exists():
            return False
        return path.endswith((".md", topic_prose.PATH)) and not has_secret(self._folder / path)

    def _message(self) -> str:
        """Ids only: a forgotten finding's words should not stay in the log's subjects."""
        counts = Counter((verb, "session" if what.startswith("session") else "finding") for verb, what in self._changes)
        subject = ", ".join(f"{verb.lower()} {n} {noun}{'s' * (n > 1)}" for (verb, noun), n in counts.items())
        return "\n".join([subject.capitalize() or "Keep edits", "", *map(" ".join, self._changes[:200])])


def _remove_drafts(folder: Path) -> None:
    """Those that `replace_file` left when its process was killed."""
    for place in ("", ".compact", "findings", "suggestions", "sessions", "topics", CONVERSATIONS):
        for draft in (folder / place).glob(".*.????????.tmp"):
            draft.unlink()


def _fit_to_store(finding: Finding) -> Finding:
    """The one way in, so nothing reaches a page, the index or git unredacted."""
    statement, source = safe(finding.statement).strip(), finding.source
    names = {name: clip(getattr(source, name), 200) for name in ("assistant", "session", "step_id", "branch")}
    return Finding(
        label=finding.label,
        statement=statement if "\n\n" in statement else one_line(statement),
        title=clip(finding.title.strip() or statement, MAX_TITLE_CHARS),
        terms=terms_of(statement, (one_line(safe(term)) for term in finding.terms)),
        source=msgspec.structs.replace(source, quote=clip(source.quote, MAX_QUOTE_CHARS), **names),
        gist=safe(finding.gist),
        corrects=finding.corrects,
    )


def _is_same_place(one: Source, other: Source) -> bool:
    return (one.session, one.step_id) == (other.session, other.step_id)


def _is_repeated(suggestion: Page) -> bool:
    """Said in two sessions, each time after the agent had acted. A fork repeats a message with its date."""
    said = [source for source in suggestion.sources if source.step]
    return len({source.session for source in said}) > 1 and len({source.date for source in said}) > 1
