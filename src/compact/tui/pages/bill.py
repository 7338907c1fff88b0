"""Where the money went: cache rebuilds, what fills the context, and totals by day, project and model."""

import asyncio
import time
from collections.abc import Sequence
from operator import itemgetter
from pathlib import PurePath
from typing import Any, ClassVar

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.content import Content

from compact.errors import CompactError
from compact.history.sessions import Session
from compact.ledger import baseline
from compact.ledger.accounts import Rebuild
from compact.ledger.sessions import identity
from compact.ledger.totals import Totals
from compact.policies import DEFAULT_POLICY
from compact.reports.accounts import RebuildTotals, SessionReport, breakdowns, rebuilds_by_cause
from compact.reports.epochs import inspect
from compact.reports.harm import HARM_COLUMNS, HARM_TITLE, HARM_UNITS, harm_rows
from compact.reports.limits import worth_of_cuts
from compact.tui.model import Model
from compact.tui.pages import Page
from compact.tui.session_order import family_of
from compact.tui.text import MUTED, line, lines, muted, saving, title_of, titled
from compact.tui.widgets.figures import PENDING, figure, figures, limit_line
from compact.tui.widgets.label import Label
from compact.tui.widgets.shares import share_columns, shares_of
from compact.tui.widgets.table import Column, Table
from compact.tui.widgets.top_bar import Tab
from compact.watch.subprocesses import run_in_subprocess
from compact.wording import counted, dollars, duration, moment, tokens

_REFRESH_SECONDS = 2
_CAUSES = {"idle": "idle past the cache's lifetime"}

_CAUSE_COLUMNS: list[Column[tuple[str, RebuildTotals]]] = [
    Column("Likely cause", lambda row: _CAUSES.get(row[0], row[0])),
    Column("Times", lambda row: f"{row[1].count:,}", 6, is_number=True),
    Column("Tokens", lambda row: tokens(row[1].tokens), 8, is_number=True),
    Column("Extra cost", lambda row: dollars(row[1].usd, is_partial=row[1].is_partial), 11, is_number=True),
]
_REBUILD_COLUMNS: list[Column[tuple[Session, Rebuild]]] = [
    Column("When", lambda row: line(moment(row[1].at).partition("-")[2], MUTED), 11),
    Column("Session", lambda row: title_of(row[0])),
    Column("Likely cause", lambda row: row[1].cause, 21),
    Column("After", lambda row: duration(row[1].idle_seconds), 6, is_number=True),
    Column("Tokens", lambda row: tokens(row[1].tokens), 6, is_number=True),
    Column("Extra", lambda row: dollars(row[1].cost_usd), 7, is_number=True),
]
_HARM_COLUMNS: list[Column[tuple[str, ...]]] = [
    Column(HARM_COLUMNS[0], itemgetter(0)),
    *(
        Column[tuple[str, ...]](name, itemgetter(i), max(len(name), 5), is_number=True)
        for i, name in enumerate(HARM_COLUMNS)
        if i
    ),
]


def _total_columns(name: str) -> list[Column[tuple[str, Totals]]]:
    return [
        Column(name, lambda row: "/".join(PurePath(row[0]).parts[-2:]) if name == "Project" else row[0]),
        Column("Calls", lambda row: f"{row[1].calls:,}", 7, is_number=True),
        Column("Cached", lambda row: f"{row[1].cached_share:.0%}", 6, is_number=True, from_width=70),
        Column("Cost", lambda row: dollars(row[1].cost_usd, is_partial=row[1].is_partial), 10, is_number=True),
        Column("Cuts saved", lambda row: dollars(row[1].cut_saving_usd), 10, is_number=True),
        Column("Cache saved", lambda r: dollars(r[1].known_cache_saving_usd, is_partial=r[1].is_partial), 11, True),
    ]


_TABLES: dict[str, tuple[str, Sequence[Column[Any]]]] = {
    "causes": ("Cache rebuilds by cause", _CAUSE_COLUMNS),
    "rebuilds": ("Each cache rebuild", _REBUILD_COLUMNS),
    "context": ("What fills the context", share_columns("Kind")),
    "tools": ("Its tool calls and results", share_columns("Tool")),
    "harm": (HARM_TITLE, _HARM_COLUMNS),
    "days": ("By day", _total_columns("Day")),
    "projects": ("By project", _total_columns("Project")),
    "models": ("By model", _total_columns("Model")),
}


class BillPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l", "step(1)", "Next table", key_display="←→"),
        Binding("left,h", "step(-1)", show=False),
        Binding("a", "switch_scope", "All or selected session"),
    ]

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self._figures = Label(id="figures", title="All sessions")
        self._tables = {
            name: Table(columns, id=name, title=title, chosen=self._go_to_rebuild if name == "rebuilds" else None)
            for name, (title, columns) in _TABLES.items()
        }
        self._tables["harm"].border_title = titled(HARM_TITLE, HARM_UNITS)
        self._current, self._is_for_all, self._is_stale = "causes", True, False
        self._inspected: Session | None = None

    def compose(self) -> ComposeResult:
        yield self._figures
        yield Horizontal(*(Tab(name, Content(name.title())) for name in self._tables), id="table-tabs")
        yield Container(*self._tables.values(), id="tables")

    def on_mount(self) -> None:
        self.set_interval(_REFRESH_SECONDS, self._add_up_if_stale)

    def enter(self) -> None:
        self._bring_forward(self._current)
        self._inspected = None
        self._add_up()

    def show(self) -> None:
        self._is_stale = True

    def action_step(self, steps: int) -> None:
        names = list(self._tables)
        self._bring_forward(names[(names.index(self._current) + steps) % len(names)])

    def action_switch_scope(self) -> None:
        self._is_for_all = not self._is_for_all
        self._add_up()

    @on(Tab.Clicked)
    def _tab_clicked(self, event: Tab.Clicked) -> None:
        event.stop()
        self._bring_forward(event.name)

    @on(events.DescendantFocus)
    def _follow_focus(self, event: events.DescendantFocus) -> None:
        if event.widget.has_focus and event.widget.id in self._tables:
            self._bring_forward(event.widget.id)

    async def _go_to_rebuild(self, row: tuple[Session, Rebuild]) -> None:
        if (key := identity(row[0])) in self.model.reports:
            await self.jump(key, row[1].at)

    def _bring_forward(self, current: str) -> None:
        self._current = current
        for tab, (name, table) in zip(self.query(Tab), self._tables.items(), strict=True):
            tab.set_class(name == current, "-current")
            table.set_class(name == current, "-current")
        self.screen.set_focus(self._tables[current])

    def _add_up_if_stale(self) -> None:
        if self._is_stale and self.display:
            self._add_up()

    @work(exclusive=True)
    async def _add_up(self) -> None:
        model, self._is_stale = self.model, False
        if model.report and self._inspected is None:
            self._inspected = model.report.session
            self._measure_context(model.report.session)
        if self._is_for_all or not model.selected:
            reports, scope = list(model.reports.values()), "All sessions"
        else:
            reports = list(family_of(model.reports, model.selected).values())
            scope = title_of(reports[0].session)
        calls = sum(report.totals.calls for report in reports)
        size = f"{counted(calls, 'call')} in {counted(len(reports), 'session')}"
        self._figures.border_title = titled(scope, size)
        self._figures.show(lines([figures(reports, self._forecast(), is_brief=False), *self._footnotes()]))
        for name, rows in (await asyncio.to_thread(_rows, reports)).items():
            nothing = "No cut was measured yet." if name == "harm" else "No cache was rebuilt."
            self._tables[name].show(rows, when_empty=nothing if reports else "No calls yet.")

    def _forecast(self) -> Content:
        forecast = self.model.forecast
        if forecast is None:
            return figure(
                "Would save", PENDING if self.model.is_forecasting else muted("unknown"), f"{DEFAULT_POLICY}, simulated"
            )
        share = "" if forecast.saving_percent is None else f"{forecast.saving_percent:z.0f}%, "
        source = f"{share}simulated: {DEFAULT_POLICY} on your newest {counted(forecast.sessions, 'session')}"
        return figure("Would save", saving(forecast.saving_usd), source)

    def _footnotes(self) -> list[Content]:
        now, limits = time.time(), self.model.limits
        notes = [limit_line(each.limit, now) for each in limits if now < each.limit.resets_at]
        notes += map(muted, worth_of_cuts(limits, list(self.model.reports.values())))
        if self.model.forecast and not self.model.is_demo:
            notes.append(
                Content.assemble(muted("To cut inside running sessions: "), (self.model.forecast.command, "bold"))
            )
        if self.model.has_consumed_cuts:
            notes.append(muted(f"Baseline: {baseline.NAME}"))
        return notes

    @work(exclusive=True, group="context")
    async def _measure_context(self, session: Session) -> None:
        kinds, tools = self._tables["context"], self._tables["tools"]
        kinds.border_title = titled("What fills the context, estimated", title_of(session))
        for table in (kinds, tools):
            table.show([], when_empty="Reading the transcript…")
        try:
            contents, problem = (
                (await run_in_subprocess(self.model.monitor.flags, inspect, session)).contents,
                "The transcript is gone.",
            )
        except CompactError as error:
            contents, problem = None, str(error)
        whole = sum(contents.tokens_by_kind.values()) if contents else 0
        kinds.show(shares_of(contents.tokens_by_kind if contents else {}, whole), when_empty=problem)
        tools.show(
            shares_of(contents.tokens_by_tool if contents else {}, whole),
            when_empty="No tool calls." if contents else problem,
        )


def _rows(reports: Sequence[SessionReport]) -> dict[str, Sequence[Any]]:
    groups = breakdowns(reports)
    rebuilds = [(report.session, rebuild) for report in reports for rebuild in report.account.rebuilds]
    return {
        "causes": list(rebuilds_by_cause(reports).items()),
        "rebuilds": sorted(rebuilds, key=lambda row: -row[1].at),
        "harm": harm_rows(report.account for report in reports),
        "days": sorted(groups["day"].items(), key=lambda row: (row[0] != "unknown", row[0]), reverse=True),
        "projects": sorted(groups["project"].items(), key=lambda row: -row[1].priced_usd),
        "models": sorted(groups["model"].items(), key=lambda row: -row[1].priced_usd),
    }
