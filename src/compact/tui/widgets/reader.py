"""A wiki page, rendered, and the trail of links that led to it."""

import asyncio

from textual import on, work
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Markdown

from compact.errors import CompactError
from compact.tui.text import MUTED, line, passage, titled
from compact.tui.widgets.label import Label
from compact.wiki import links
from compact.wiki.findings import Page
from compact.wiki.store import Wiki
from compact.wording import harmless, one_line

_DWELL_SECONDS = 0.06
_MORE = "Press ] for the next part."
_OVERLAP_LINES = 10
_MOST_LINES = 150
"""Each becomes a widget or two, and thousands of those would hold up the screen."""


class PageReader(VerticalScroll):
    def __init__(self) -> None:
        super().__init__(id="reader", classes="panel")
        self._markdown = Markdown(open_links=False, parser_factory=links.parser)
        self._terms = Label(id="terms")
        self._wiki: Wiki | None = None
        self._trail: list[Page] = []
        self._line = 1
        self._lines_before: list[int] = []

    def compose(self) -> ComposeResult:
        yield from (self._markdown, self._terms)

    @property
    def page(self) -> Page | None:
        return self._trail[-1] if self._trail else None

    @property
    def has_followed(self) -> bool:
        return len(self._trail) > 1

    def show(self, wiki: Wiki, page: Page | None, line: int = 1) -> None:
        self._wiki, self._trail, self._line = wiki, [page] if page else [], line
        self._lines_before.clear()
        self.reread()

    def turn(self, screens: int) -> None:
        """To an earlier or a later part of a long page."""
        if screens < 0 or self._markdown.source.endswith(_MORE):
            self._line = max(self._line + screens * (_MOST_LINES - _OVERLAP_LINES), 1)
            self.reread()

    def links(self) -> list[links.Link]:
        return links.links_in(self._text())

    async def follow(self, target: str | None) -> None:
        if not (target and self._wiki and self.page):
            return
        if links.is_outside(target):
            # A browser could start in this terminal, and a link's text can hide where it leads.
            self.app.copy_to_clipboard(one_line(target))
            self.notify(one_line(target), title="Copied, if your terminal allows it", markup=False)
            return
        try:
            page, heading = await asyncio.to_thread(links.destination, self._wiki, self.page, target)
        except CompactError as error:
            self.notify(harmless(str(error)), severity="warning", markup=False)
            return
        if page.path != self.page.path:
            self._trail.append(page)
            self._lines_before.append(self._line)
            self._line = 1
        self.screen.set_focus(self)
        self.reread(heading)

    def go_back(self) -> None:
        self._trail.pop()
        self._line = self._lines_before.pop()
        self.reread()

    @on(Markdown.LinkClicked)
    async def _clicked(self, event: Markdown.LinkClicked) -> None:
        await self.follow(event.href)

    @work(exclusive=True)
    async def reread(self, heading: str = "") -> None:
        page = self.page
        self.border_title = titled("Page", f"{page.path}{f':{self._line}' * (self._line > 1)}" if page else "")
        self._terms.show(line(f"Terms: {', '.join(page.terms)}" if page and page.terms else "", MUTED))
        await asyncio.sleep(_DWELL_SECONDS)
        if (text := _start_of(await asyncio.to_thread(self._text))) != self._markdown.source:
            self.scroll_home(animate=False)
            # Called off halfway, an update would leave parts of two pages.
            await asyncio.shield(self._markdown.update(text)())
        if heading:
            self.call_after_refresh(self._markdown.goto_anchor, heading)

    def _text(self) -> str:
        try:
            return self._wiki.read(self.page, body_only=True, line=self._line) if self._wiki and self.page else ""
        except CompactError as error:
            self.notify(harmless(str(error)), severity="error", markup=False)
            return ""


def _start_of(text: str) -> str:
    lines = passage(text).splitlines()
    more = ["", f"… and {len(lines) - _MOST_LINES:,} more lines. {_MORE}"]
    return "\n".join(lines[:_MOST_LINES] + more if len(lines) > _MOST_LINES else lines)
