"""The list of sessions, with its filter, order and folds."""

import time
from collections.abc import Awaitable, Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content

from compact.tui.model import Model
from compact.tui.session_order import ORDERS, Identity, ListedSession, arranged, parent_of, project_of
from compact.tui.text import MUTED, line, title_of, titled
from compact.tui.widgets.search_box import SearchBox
from compact.tui.widgets.table import Column, Table
from compact.wording import dollars, duration, tokens

_AGE_REFRESH_SECONDS = 30


class SessionList(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", "Filter", key_display="/"),
        Binding("s", "sort", "Sort", show=False),
        Binding("right,l", "fold(False)", show=False),
        Binding("left,h", "fold(True)", show=False),
        Binding("escape", "clear_filter", show=False),
    ]

    def __init__(
        self, model: Model, selected: Callable[[], object], chosen: Callable[[ListedSession], Awaitable[None]]
    ) -> None:
        super().__init__(classes="panel")
        self._model, self._order, self._selected = model, next(iter(ORDERS)), selected
        self._unfolded: set[Identity] = set()
        self._follows_top = True
        """Until the user picks a session, the selection is whichever comes first."""
        self.table = Table(self._columns(), id="session-table", moved=self._cursor_moved, chosen=chosen)
        self._filter = SearchBox(
            self.table, "Filter by title, project, branch, assistant, model or id", self._filter_changed
        )
        self._filter.display = False

    def compose(self) -> ComposeResult:
        yield self._filter
        yield self.table

    def on_mount(self) -> None:
        self.set_interval(_AGE_REFRESH_SECONDS, self.table.refresh)

    def show(self) -> None:
        model, query = self._model, self._filter.value
        entries = arranged(model.reports, model.live, self._order, query, self._unfolded)
        kept = (index for index, entry in enumerate(entries) if entry.identity == model.selected)
        cursor = 0 if self._follows_top else next(kept, 0)
        self.table.show(entries, cursor, "No session matches. Esc clears the filter." if query else "")
        model.select(entries[cursor].identity if entries else None)
        count = f"{len(entries):,} of {len(model.reports):,}" if query else f"{sum(not e.depth for e in entries):,}"
        self.border_title = titled("Sessions", f"{count} · by {self._order}")

    def reveal(self, key: Identity) -> None:
        self._filter.value, self._filter.display, self._follows_top = "", False, False
        self._model.select(key)
        while key in self._model.reports and (key := parent_of(self._model.reports[key].session)) not in self._unfolded:
            self._unfolded.add(key)
        self.show()

    def action_filter(self) -> None:
        self._filter.display = True
        self._filter.enter()

    def action_clear_filter(self) -> None:
        if self._model.selected and self._filter.value and self._model.reports[self._model.selected].session.parent_id:
            self.reveal(self._model.selected)
        self._filter.value, self._filter.display = "", False
        self.screen.set_focus(self.table)

    def action_sort(self) -> None:
        orders = list(ORDERS)
        self._order, self._follows_top = orders[(orders.index(self._order) + 1) % len(orders)], True
        self._rearrange()

    def action_fold(self, folds: bool) -> None:
        if entry := self.table.current:
            key = parent_of(entry.report.session) if folds and entry.depth and not entry.is_unfolded else entry.identity
            (self._unfolded.discard if folds else self._unfolded.add)(key)
            self._follows_top = False
            self._model.select(key)
            self._rearrange()

    def _filter_changed(self) -> None:
        self._follows_top &= not self._filter.value
        self._rearrange()

    def _cursor_moved(self) -> None:
        if entry := self.table.current:
            self._follows_top = False
            self._model.select(entry.identity)
            self._selected()

    def _rearrange(self) -> None:
        self.show()
        self._selected()

    def _columns(self) -> list[Column[ListedSession]]:
        return [
            Column("Title", _title),
            Column("Project", lambda entry: line(project_of(entry.report.session), MUTED), 11, from_width=60),
            Column("Assistant", lambda entry: line(entry.report.session.assistant, MUTED), 9, from_width=100),
            Column("Calls", lambda entry: f"{entry.report.totals.calls:,}", 6, is_number=True, from_width=88),
            Column("Context", lambda entry: tokens(entry.report.account.context_tokens), 7, is_number=True),
            Column("Cost", _cost, 8, is_number=True),
            Column("Active", self._activity, 7, is_number=True),
        ]

    def _activity(self, entry: ListedSession) -> Content:
        if entry.identity in self._model.live:
            return Content.styled("● live", "$success")
        at = entry.report.session.active_at
        return line(duration(max(time.time() - at, 0)) if at else "unknown", MUTED)


def _title(entry: ListedSession) -> Content:
    branch = "  " * (entry.depth - 1) + "└ " if entry.depth else "└ " * bool(entry.report.session.parent_id)
    fold = f"{'▾' if entry.is_unfolded else '▸'}{entry.subagents} " if entry.subagents else ""
    return Content.assemble((branch, MUTED), (fold, "$secondary"), title_of(entry.report.session))


def _cost(entry: ListedSession) -> str:
    return dollars(entry.report.totals.cost_usd, is_partial=entry.report.totals.is_partial)
