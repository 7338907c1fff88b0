"""The pages of a wiki while it is being updated. Each file is replaced whole, and only inside the wiki."""

import re
from contextlib import suppress
from pathlib import Path

from compact.errors import CompactError
from compact.files import replace_file
from compact.wiki import listings, writer
from compact.wiki.findings import Page
from compact.wiki.parser import Parsed, parse


class Drafts:
    def __init__(self, folder: Path, pages: list[Page]) -> None:
        self.folder = folder
        self.pages = {page.path: page for page in pages}
        self.parsed: dict[str, tuple[str, Parsed]] = {}
        """The text last written to each path, and what it says. The index need not read that again."""
        self._paths = {id: page.path for page in pages for id in _ids(page)}
        self._top = folder.resolve()

    def with_id(self, finding_id: str) -> Page | None:
        return self.pages.get(self._paths.get(finding_id, ""))

    def text(self, page: Page) -> str | None:
        """None for a page that we could not write back as it was."""
        try:
            return None if page.problem else (self.folder / page.path).read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError):
            return None

    def write(self, path: str, text: str) -> Page:
        self.save(path, text)
        self.parsed[path] = text, parse(path, text)
        page = self.pages[path] = self.parsed[path][1].page
        self._paths |= dict.fromkeys(_ids(page), path)
        return page

    def save(self, path: str, text: str) -> None:
        file = self.folder / path
        if self._top not in file.resolve().parents:
            raise CompactError(f"{file} leads out of the wiki, so it was not written. Remove the link.")
        has_crlf = file.exists() and b"\r\n" in file.read_bytes()
        replace_file(file, (text.replace("\n", "\r\n") if has_crlf else text).encode())

    def edit(self, page: Page, edit: writer.Edit) -> Page:
        if (text := self.text(page)) is not None and page.id:
            with suppress(ValueError):
                return self.write(page.path, writer.edited(text, edit))
        return page

    def list(self, listing: listings.Listing) -> bool:
        """True if the page has changed. A page of someone's own at that path is left alone."""
        page = self.pages.get(listing.path)
        text = self.text(page) if page else None
        if page and (text is None or not page.kind):
            return False
        if is_changed := (merged := listings.merged(text, listing)) != text:
            self.write(listing.path, merged)
        return is_changed

    def delete(self, path: str) -> None:
        (self.folder / path).unlink(missing_ok=True)
        self.pages.pop(path, None)


def _ids(page: Page) -> set[str]:
    """A page with broken front matter still has its id in its name."""
    return {page.id, *re.findall(r"-([0-9a-f]{8})\.md$", page.path)} - {""} if not page.kind else set()
