"""The selected session replayed under every policy."""

from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from compact.errors import CompactError
from compact.history.sessions import Session
from compact.policies import POLICIES, policy_named
from compact.simulation import Simulation, Total, simulate, totals
from compact.simulation.replay import Setup, SimulatedRoute
from compact.tui.model import Model
from compact.tui.pages import Page
from compact.tui.text import MUTED, line, muted, title_of, titled
from compact.tui.widgets.label import Label
from compact.tui.widgets.plot import CurvesPlot, Series
from compact.tui.widgets.table import Column, Table
from compact.watch.subprocesses import run_in_subprocess
from compact.wording import counted, dollars, tokens

_COLOURS = (
    "#4fb06d",
    "#4d94d6",
    "#d9982b",
    "#c96a3d",
    "#b06fd6",
    "#d6619c",
    "#2fb3b0",
    "#a3a832",
    "#e05f5f",
    "#8a8fd9",
)
_MARKERS = "acsyepfmwn"
"""Without colour, a curve is drawn in a letter."""
_REAL_COLOUR = "#7d8596"


class ComparePage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "pin", "Pin curve"),
        Binding("a", "pin_all", "All curves"),
        Binding("r", "switch_route", "Route"),
    ]

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self._plot, self._notes = CurvesPlot(classes="panel"), Label(id="notes")
        self._table = Table(self._columns(), id="policies", title="Policies", moved=self._draw, chosen=self._offer)
        self._route: SimulatedRoute = "live"
        self._pinned = {model.policy, "cliff"}
        self._simulation: Simulation | None = None
        self._asked: object = None

    def compose(self) -> ComposeResult:
        yield from (self._plot, self._table, self._notes)

    def enter(self) -> None:
        self.screen.set_focus(self._table)
        self._simulate_if_new()

    def show(self) -> None:
        if self._asked is None:
            self._simulate_if_new()
        self._table.refresh()

    def action_pin(self) -> None:
        if total := self._table.current:
            self._pinned ^= {total.policy}
            self._draw()

    def action_pin_all(self) -> None:
        self._pinned = set() if len(self._pinned) == len(POLICIES) else set(POLICIES)
        self._draw()

    def action_switch_route(self) -> None:
        self._route = "boundary" if self._route == "live" else "live"
        self._simulate_if_new()

    async def _offer(self, total: Total) -> None:
        await self.app.run_action(("app", "pick_policy", (total.policy,)))

    def _simulate_if_new(self) -> None:
        report = self.model.report
        if report is None:
            self._table.show([], when_empty="There is no session to replay yet.")
        elif self._asked != (asked := (self.model.selected, report.totals.calls, self._route)):
            self._asked = asked
            self._simulate(report.session)

    @work(exclusive=True)
    async def _simulate(self, session: Session) -> None:
        self._plot.border_title = titled(title_of(session), f"context per call, {self._route} route")
        cursor = self._table.cursor
        self._present(None, f"Replaying the session under {len(POLICIES)} policies…")
        try:
            flags, setup = self.model.monitor.flags, Setup(self._route)
            simulation = await run_in_subprocess(flags, simulate, session, list(POLICIES), setup)
        except CompactError as error:
            self._present(None, str(error))
        else:
            self._present(simulation if simulation.curve else None, "This session has made no calls yet.", cursor)

    def _present(self, simulation: Simulation | None, otherwise: str, cursor: int = 0) -> None:
        self._simulation = simulation
        self._table.show(totals([simulation]) if simulation else [], cursor, otherwise)
        baseline = ""
        if simulation:
            bill = dollars(totals([simulation])[0].bill_usd) + " with subagents" * bool(simulation.subagents)
            sizes = f"{bill}, peak {tokens(max(simulation.curve))}"
            cuts = self.model.report.account.cuts if self.model.report else ()
            consumed = sum(cut.was_consumed for cut in cuts)
            own_cuts = f", after its {counted(consumed, 'cut')}" * bool(consumed)
            baseline = f"against the real bill ({'dots' if self.app.no_color else 'grey'}): {sizes}{own_cuts}"
        self._table.border_title = titled("Policies", baseline)
        self._notes.show(muted(_NOTES if simulation else ""))
        self._draw()

    def _draw(self) -> None:
        simulation, current = self._simulation, self._table.current
        series = [Series(simulation.curve, _REAL_COLOUR, "·")] if simulation else []
        if simulation and current:
            # The last one drawn lies on top.
            for outcome in sorted(simulation.outcomes, key=lambda outcome: outcome.policy == current.policy):
                if outcome.policy in self._pinned | {current.policy}:
                    series.append(Series(outcome.curve, *_look(outcome.policy)))
        self._plot.show(series)
        self._table.refresh()

    def _columns(self) -> list[Column[Total]]:
        return [
            Column("Policy", self._policy_cell, 19),
            Column("Cost", lambda total: dollars(total.cost_usd), 8, is_number=True),
            Column("Saving", _saving, 7, is_number=True),
            Column("Peak", lambda total: tokens(total.peak_tokens), 6, is_number=True),
            Column("Started", lambda total: str(total.cuts_started), 7, is_number=True),
            Column("Sent", lambda total: str(total.cuts_consumed), 8, is_number=True),
            Column("Waits", _blocking, 8, is_number=True),
            Column("Misses", lambda total: f"{total.misses_per_100_calls:.1f}", 6, is_number=True),
            Column("", lambda total: muted(f"  {policy_named(total.policy).description}"), from_width=120),
        ]

    def _policy_cell(self, total: Total) -> Content:
        colour, marker = _look(total.policy)
        is_drawn = total.policy in self._pinned or total is self._table.current
        key = (
            (marker * 2 if self.app.no_color else "━━" if total.policy in self._pinned else "╌╌") if is_drawn else "  "
        )
        notes = " inferred" * total.is_inferred + " in use" * (total.policy == self.model.policy)
        return Content.assemble((key, colour), f" {total.policy}", muted(notes))


_NOTES = (
    "A simulation: it measures cost and lost context, not task success. Misses, per 100 calls, needed something "
    "dropped. Summaries are extractive stand-ins."
)


def _look(policy: str) -> tuple[str, str]:
    number = list(POLICIES).index(policy)
    return _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]


def _saving(total: Total) -> Content:
    if total.saving_percent is None:
        return muted("unknown")
    share = round(total.saving_percent)
    return line(f"{share}%", "bold $success" if share > 0 else "bold $error" if share else MUTED)


def _blocking(total: Total) -> str:
    waits = counted(total.blocking_summaries, "wait")
    return waits if total.blocking_seconds is None else f"{total.blocking_seconds:,.0f} s"
