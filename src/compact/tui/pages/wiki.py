"""A project's wiki: search findings and conversations as you type, read, edit, forget, and settle suggestions."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar, TypeVar

import click
from textual import work
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content, Span
from textual.worker import Worker, WorkerError

from compact.errors import CompactError
from compact.learning import wikis
from compact.tui.dialogs.dialog import YesNoDialog
from compact.tui.dialogs.links import LinksDialog
from compact.tui.model import Model
from compact.tui.pages import Page
from compact.tui.text import MUTED, line, titled
from compact.tui.widgets.label import Label
from compact.tui.widgets.reader import PageReader
from compact.tui.widgets.search_box import SearchBox
from compact.tui.widgets.table import Column, Table
from compact.watch.subprocesses import run_in_subprocess
from compact.wiki.findings import CONVERSATION, SEARCH_LABELS, SUGGESTION, Hit, age_seconds
from compact.wiki.findings import Page as WikiFile
from compact.wiki.store import Wiki
from compact.wording import counted, duration, harmless, one_line

T = TypeVar("T")

_LEAD_CHARS = 6
_LABEL_STYLES = {
    "rule": "$accent",
    "decision": "$primary",
    "fix": "$success",
    "dead-end": "$error",
    "command": "$secondary",
    "question": "$warning",
    SUGGESTION: "$accent",
    CONVERSATION: MUTED,
}


def _title(hit: Hit) -> Content:
    if hit.page.kind == CONVERSATION and hit.spans:
        # One session gives many passages, and its title would not tell them apart.
        start = hit.snippet.rfind(" ", 0, max(hit.spans[0][0] - _LEAD_CHARS, 0)) + 1
        return line("…" * bool(start) + hit.snippet[start:].replace("`", ""))
    status = f"{hit.page.status} " * (hit.page.status != "active")
    return Content.assemble((harmless(status), "$warning"), line(hit.page.title.replace("`", "")))


def _age(hit: Hit) -> Content:
    seconds = age_seconds(hit.date or hit.page.date)
    return line("" if seconds is None else duration(seconds), MUTED)


_COLUMNS: list[Column[Hit]] = [
    Column(
        "Label", lambda hit: line(hit.page.label or hit.page.kind or "page", _LABEL_STYLES.get(hit.page.label, "")), 12
    ),
    Column("Finding", _title),
    Column("Evidence", lambda hit: line(hit.page.evidence or hit.page.assistant, MUTED), 13, from_width=70),
    Column("Age", _age, 6, is_number=True),
]


class WikiPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search", key_display="/"),
        Binding("l", "next_label", "Label"),
        Binding("o", "links", "Links"),
        Binding("e", "edit", "Edit"),
        Binding("f", "forget", "Forget"),
        Binding("g", "go_to_epoch", "Epoch"),
        Binding("s", "suggestions", "Suggested", show=False),
        Binding("a", "accept", "Accept"),
        Binding("r", "reject", "Reject"),
        Binding("i", "overview", show=False),
        Binding("left_square_bracket", "turn(-1)", show=False),
        Binding("right_square_bracket", "turn(1)", show=False),
        Binding("w", "next_wiki", show=False),
        Binding("escape", "back", show=False),
    ]

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self._results = Table(_COLUMNS, id="findings", moved=self._read, chosen=self._focus_reader)
        self._search = SearchBox(self._results, "/ to search, in English or 中文", self._find)
        self._list, self._snippet = Vertical(id="finding-list", classes="panel"), Label(id="snippet")
        self._reader = PageReader()
        self._finding: Worker[None] | None = None
        self._wikis: list[Wiki] = []
        """The one on show is the first."""
        self._label, self._is_learning = "", False
        self._opened_for: object = ()
        self._notices_seen: object = None

    def compose(self) -> ComposeResult:
        with self._list:
            yield from (self._search, self._results, self._snippet)
        yield self._reader

    def enter(self) -> None:
        self.screen.set_focus(self._results)
        self._open()

    def show(self) -> None:
        newest = next((entry for entry in self.model.notices if entry[1].kind == "learned"), None)
        if newest != self._notices_seen or (self._opened_for is None and self.model.report):
            self._notices_seen = newest
            self._open()

    def action_search(self) -> None:
        self._search.enter()

    def action_back(self) -> None:
        if self._reader.has_followed and not self._search.has_focus:
            self._reader.go_back()
            return
        if not self._reader.has_focus:
            self._search.clear()
        self.screen.set_focus(self._results)

    def action_next_label(self) -> None:
        labels = ["", *SEARCH_LABELS]
        self._label = labels[(labels.index(self._label) + 1) % len(labels)]
        self._find()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._label == SUGGESTION if action in ("accept", "reject") else super().check_action(action, parameters)

    def action_suggestions(self) -> None:
        self._label = "" if self._label == SUGGESTION else SUGGESTION
        self._find()

    async def action_accept(self) -> None:
        if (page := await self._page_on_show()) and page.label == SUGGESTION:
            self._finding = self._change(partial(self._wikis[0].accept, page), "It is a rule now.")

    async def action_reject(self) -> None:
        if (page := await self._page_on_show()) and page.label == SUGGESTION:
            self._finding = self._change(partial(self._wikis[0].forget, page))

    async def action_overview(self) -> None:
        if self._wikis and (page := await self._told(asyncio.to_thread(self._wikis[0].find, "index.md"))):
            self._reader.show(self._wikis[0], page)
            self.screen.set_focus(self._reader)

    def action_turn(self, screens: int) -> None:
        self._reader.turn(screens)

    def action_next_wiki(self) -> None:
        self._wikis = self._wikis[1:] + self._wikis[:1]
        self._results.show([])
        self._find(rereads=True)

    async def action_links(self) -> None:
        if await self._page_on_show():
            if links := self._reader.links():
                await self.app.push_screen(LinksDialog(links), self._reader.follow)
            else:
                self.notify("This page has no links.")

    async def action_edit(self) -> None:
        if page := await self._page_on_show():
            try:
                with self.app.suspend():
                    if page.label == SUGGESTION:
                        wording = (click.edit(page.statement) or "").strip()
                    else:
                        wording = click.edit(filename=str(self._wikis[0].folder / page.path)) or ""
            except SuspendNotSupported:
                self.notify("An editor cannot be opened from this terminal.", severity="error")
            except click.ClickException as error:
                problem = f"{one_line(error.message)}. Set EDITOR to the editor that you use."
                self.notify(problem, severity="error", markup=False)
            else:
                if wording:
                    self._finding = self._change(partial(self._wikis[0].accept, page, wording), "It is a rule now.")
                else:
                    self._find(rereads=True)

    async def action_forget(self) -> None:
        if (page := await self._page_on_show()) and page.kind and not page.session:
            self.notify("Only a finding or a session can be forgotten. Press e to edit this page.")
        elif page:
            what = "Its conversation, its page and the findings from it alone are" if page.kind else "Its page is"
            why = f"{what} deleted, and reading the session again will not bring that back."
            forget = partial(self._change, partial(self._wikis[0].forget, page))
            title = f"Forget this {'session' if page.kind else 'finding'}?"
            await self.app.push_screen(YesNoDialog(title, page.title, why, "Forget", forget))

    async def action_go_to_epoch(self) -> None:
        if page := await self._page_on_show():
            if known := [s for s in page.sources if (s.session, s.assistant) in self.model.reports]:
                at = time.time() - (age_seconds(known[-1].date) or 0)
                await self.jump((known[-1].session, known[-1].assistant), at)
            elif (page.session, page.assistant) in self.model.reports:
                hit = self._results.current
                date = hit.date if hit and hit.page == page and hit.date else page.date
                await self.jump((page.session, page.assistant), time.time() - (age_seconds(date) or 0))
            else:
                self.notify("This page does not come from a session in the ledger.")

    async def _page_on_show(self) -> WikiFile | None:
        """Once the search for what was typed before this key has ended."""
        while self._finding and not self._finding.is_finished:
            with suppress(WorkerError):
                await self._finding.wait()
        return self._reader.page

    async def _focus_reader(self, hit: Hit) -> None:
        self.screen.set_focus(self._reader)

    @work
    async def _change(self, change: Callable[[], object], done: str = "") -> None:
        if await self._told(asyncio.to_thread(change)) and done:
            self.notify(done)
        self._reader.show(self._wikis[0], None)
        self._find(rereads=True)

    @work(exclusive=True, group="open")
    async def _open(self) -> None:
        """Shows what the wiki holds, then learns from the sessions that it has not seen."""
        cwd = self.model.report.session.cwd if self.model.report else None
        flags = self.model.monitor.flags
        if cwd != self._opened_for or not self._wikis:
            self._wikis = list(map(Wiki, await self._told(asyncio.to_thread(wikis.wikis_near, cwd or "")) or []))
            self._opened_for = cwd
        if self._wikis:
            self._is_learning = True
            self._find(rereads=True)
            await self._told(run_in_subprocess(flags, wikis.catch_up_wiki, self._wikis[0].folder))
            self._is_learning = False
            self._find(rereads=True)

    def _find(self, *, rereads: bool = False) -> None:
        if self._wikis:
            self._finding = self._list_hits(rereads)

    @work(exclusive=True, group="find")
    async def _list_hits(self, rereads: bool) -> None:
        wiki, query, before = self._wikis[0], self._search.value, self._results.current
        hits = await self._told(asyncio.to_thread(wikis.hits_in, wiki, query, self._label, rereads=rereads)) or []
        same = (
            index
            for index, hit in enumerate(hits)
            if rereads and before and (hit.page.path, hit.line) == (before.page.path, before.line)
        )
        unasked = "Reading this project's sessions…" if self._is_learning else "No findings yet."
        self._results.show(hits, next(same, 0), "Nothing matches." if query or self._label else unasked)
        facts = wikis.name_of(wiki.folder), counted(len(hits), "result" if query else "page"), self._label
        is_weak = bool(hits) and all(hit.is_weak for hit in hits)
        self.refresh_bindings()
        others = f"w for {counted(len(self._wikis) - 1, 'other wiki')}" * (len(self._wikis) > 1)
        self._list.border_title = titled(
            "Wiki", " · ".join(filter(None, (*facts, "nothing matches well" * is_weak, others)))
        )
        if rereads and before and self._reader.has_followed:
            self._reader.reread()
        else:
            self._read()

    def _read(self) -> None:
        hit = self._results.current
        self._snippet.display = bool(hit and hit.snippet)
        if hit:
            self._snippet.show(_snippet(hit))
        if self._wikis:
            is_passage = hit and hit.page.kind == CONVERSATION
            self._reader.show(self._wikis[0], hit.page if hit else None, hit.line if hit and is_passage else 1)

    async def _told(self, job: Awaitable[T]) -> T | None:
        """Its result; or None, once the user has been told why there is none."""
        try:
            return await job
        except CompactError as error:
            self.notify(harmless(str(error)), severity="error", markup=False)
            return None


def _snippet(hit: Hit) -> Content:
    text = harmless(hit.snippet)
    matches = [Span(start, end, "bold underline $warning") for start, end in hit.spans if text == hit.snippet]
    return Content(text, [Span(0, len(text), MUTED), *matches])
