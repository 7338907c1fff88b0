"""Changes to a wiki. One process makes them at a time, and it may be killed at any point.

Each file is replaced whole, and a page is written before the record that it was filed. So the worst that a kill
leaves is work that the next update does again.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from ruamel.yaml.error import YAMLError

from compact.errors import CompactError
from compact.files import private_dir, replace_file
from compact.wiki import brief, filed, glossary, listings, repository, writer
from compact.wiki.claims import claim_of, dispute
from compact.wiki.findings import EVIDENCE, Finding, Page, SessionNotes, Source
from compact.wiki.index import Index
from compact.wiki.markup import clip, inline, one_line, safe
from compact.wiki.parser import has_secret, parse
from compact.wiki.places import address_file, cache_dir, is_ours
from compact.wiki.terms import terms_of

MAX_TITLE_CHARS = 110
MAX_QUOTE_CHARS = 240
_LOCK_SECONDS = 120
_DISPUTABLE = ("rule", "decision", "fact")


@contextmanager
def updating(folder: Path, index: Index) -> Iterator["Update"]:
    with locked(folder):
        _remove_drafts(private_dir(folder))
        index.refresh()
        update = Update(folder, index.pages())
        yield update
        update.finish()
        index.refresh()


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
        self._folder = folder
        self._pages = {page.path: page for page in pages}
        self._filed = filed.Filed(folder)
        self._claim_of = cache(claim_of)
        self._changes: list[tuple[str, str]] = []
        self.added = 0

    def file(self, finding: Finding, *, revive: bool = False) -> Page | None:
        """Adds a page, or a source to the page that says the same. None if that page was forgotten."""
        finding = _fit_to_store(finding)
        source, gist = finding.source, finding.gist or finding.statement
        alike = self._filed.like(finding.label, gist)
        page = next((page for id in (*alike, writer.finding_id(finding)) if (page := self._with_id(id))), None)
        if page and dispute(self._claim_of(page.statement), self._claim_of(finding.statement)):
            page, alike = None, [id for id in alike if self._filed.has(id, source)]
        if alike and not page and not revive:
            return None
        if page and (page.problem or (self._filed.has(page.id, source) and not revive)):
            return page
        if page is None:
            path = writer.finding_path(finding)
            if (self._folder / path).exists():
                return self._pages.get(path)
            page = self._write(path, writer.new_page(finding))
            self._changes.append(("Add", f"{page.label} {page.id}"))
            self.added += 1
        elif not any(_is_same_place(source, known) for known in page.sources) or page.status == "superseded":
            page = self._edit(page, writer.adding_source(source))
            self._changes.append(("Confirm", f"{page.label} {page.id}"))
        self._settle_disputes(page)
        self._filed.note(page.id, source, finding.label, gist)
        return self._pages[page.path]

    def record(self, notes: SessionNotes) -> None:
        """Files what a session taught, and writes the session's own page."""
        current = {page.id for finding in notes.findings if (page := self.file(finding))}
        listing = listings.session_listing(notes, list(self._pages.values()))
        is_new = listing.path not in self._pages
        if self._list(listing):
            self._changes.append(("Add" if is_new else "Update", f"session {notes.id[:8]}"))
        # A question from the session's last answer is no longer known to be open once the session has gone on.
        for page in [page for page in self._pages.values() if page.label == "question" and page.id not in current]:
            asked = {(s.session, s.evidence, 0 < s.step < notes.epochs[-1].last_step) for s in page.sources}
            if asked == {(notes.id, "agent-claimed", True)} and not page.superseded_by:
                self._edit(page, writer.relating(page, "Superseded by", self._pages[listing.path], ", which went on."))
                self._changes.append(("Close", f"question {page.id}"))

    def forget(self, page: Page) -> None:
        self._filed.note(page.id or "-", Source(), page.label or "-", page.statement)
        self._filed.save()
        (self._folder / page.path).unlink(missing_ok=True)
        self._pages.pop(page.path, None)
        self._changes.append(("Forget", f"{page.label or 'page'} {page.id}".strip()))
        for other in list(self._pages.values()):
            text = self._text(other) or ""
            if other.kind and (unlinked := listings.without_links_to(text, page.path)) != text:
                self._write(other.path, unlinked)
            elif not other.kind and (edit := writer.unrelating(page))({}, text) != text:
                self._edit(other, edit)

    def finish(self) -> None:
        if not (self._folder / filed.PATH).exists():
            for path, text in ((glossary.PATH, glossary.FIRST_TEXT), (".gitattributes", repository.ATTRIBUTES)):
                if not (self._folder / path).exists():
                    replace_file(self._folder / path, text.encode())
        self._filed.save()
        pages = list(self._pages.values())
        self._list(listings.index_listing(pages))
        self._list(listings.topic_listing(pages))
        if is_ours(self._folder):
            repository.commit(self._folder, self._message(), self._may_commit)
        replace_file(address_file(self._folder), os.fsencode(self._folder))
        brief.prepare(self._folder, [page for page in pages if not page.kind])

    def _settle_disputes(self, page: Page) -> None:
        """The user's later word replaces an earlier one, as does a later decision. Otherwise both sides stand."""
        for other in [other for other in self._pages.values() if other.label in _DISPUTABLE and other is not page]:
            page = self._pages[page.path]
            if page.label not in _DISPUTABLE or other.status == "superseded":
                continue
            if not (matter := dispute(self._claim_of(page.statement), self._claim_of(other.statement))):
                continue
            older, newer = sorted((other, page), key=lambda one: one.date)
            if _overrules(newer, older):
                if newer.id not in older.superseded_by:
                    newer = self._edit(newer, writer.unrelating(older))
                    older = self._edit(older, writer.unrelating(newer))
                    self._edit(older, writer.relating(older, "Superseded by", newer))
                    self._edit(newer, writer.relating(newer, "Supersedes", older))
            else:
                for one, rival in ((older, newer), (newer, older)):
                    if rival.id in one.contested_by or (one.label == "rule" and rival.evidence != "user-stated"):
                        continue
                    side = f"{rival.evidence or 'written by hand'}, {rival.date[:10] or 'undated'}"
                    said = "" if rival.statement == rival.title else f" It says: {inline(clip(rival.statement, 300))}"
                    remark = f" ({side}). In dispute: {inline(matter)}.{said}"
                    self._edit(one, writer.relating(one, "Contested by", rival, remark))

    def _with_id(self, finding_id: str) -> Page | None:
        """A page with broken front matter still has its id in its name."""
        suffix = f"-{finding_id}.md"
        return next(
            (page for page in self._pages.values() if page.id == finding_id or page.path.endswith(suffix)), None
        )

    def _list(self, listing: listings.Listing) -> bool:
        memory = cache_dir(self._folder) / "listed-1" / f"{listing.path}.json"
        earlier: list[tuple[str, str]] = []
        with suppress(OSError, msgspec.DecodeError):
            earlier = msgspec.json.decode(memory.read_bytes(), type=list[tuple[str, str]])
        page = self._pages.get(listing.path)
        text = self._text(page) if page else None
        if page and (text is None or not page.kind):
            return False
        if is_changed := (merged := listings.merged(text, earlier, listing)) != text:
            self._write(listing.path, merged)
        if earlier != listing.items:
            replace_file(memory, msgspec.json.encode(listing.items))
        return is_changed

    def _text(self, page: Page) -> str | None:
        """None for a page that we could not write back as it was."""
        try:
            return None if page.problem else (self._folder / page.path).read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError):
            return None

    def _edit(self, page: Page, edit: writer.Edit) -> Page:
        if (text := self._text(page)) is not None and page.id:
            with suppress(YAMLError, ValueError):
                return self._write(page.path, writer.edited(text, edit))
        return page

    def _write(self, path: str, text: str) -> Page:
        file = self._folder / path
        if self._folder.resolve() not in file.resolve().parents:
            raise CompactError(f"{file} leads out of the wiki, so it was not written. Remove the link.")
        has_crlf = file.exists() and b"\r\n" in file.read_bytes()
        replace_file(file, (text.replace("\n", "\r\n") if has_crlf else text).encode())
        is_index = path in (listings.INDEX, listings.TOPICS)
        self._pages[path] = Page(path=path, title="", kind="index") if is_index else parse(path, text).page
        return self._pages[path]

    def _may_commit(self, path: str) -> bool:
        """A page into which someone typed a secret stays out of git. `wiki lint` names it."""
        if path in (filed.PATH, ".gitattributes") or not (self._folder / path).exists():
            return True
        return path.endswith(".md") and not has_secret(self._folder / path)

    def _message(self) -> str:
        """Ids only: a forgotten finding's words should not stay in the log's subjects."""
        counts = Counter((verb, "session" if what.startswith("session") else "finding") for verb, what in self._changes)
        subject = ", ".join(f"{verb.lower()} {n} {noun}{'s' * (n > 1)}" for (verb, noun), n in counts.items())
        return "\n".join([subject.capitalize() or "Keep edits", "", *map(" ".join, self._changes[:200])])


def _remove_drafts(folder: Path) -> None:
    """Those that `replace_file` left when its process was killed."""
    for place in ("", ".compact", "findings", "sessions"):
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
    )


def _is_same_place(one: Source, other: Source) -> bool:
    return (one.session, one.step_id) == (other.session, other.step_id)


def _overrules(newer: Page, older: Page) -> bool:
    if newer.evidence == "user-stated":
        return newer.label != "fact" or older.label == "fact"
    strength: dict[str, int] = {kind: -place for place, kind in enumerate(EVIDENCE)}
    is_as_strong = strength.get(newer.evidence, -9) >= strength.get(older.evidence, 0)
    return newer.label == older.label == "decision" and is_as_strong
