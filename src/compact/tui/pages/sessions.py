"""The first page: all sessions, and the selected one's chart, epochs, savings and last decision."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical

from compact.errors import CompactError
from compact.history.sessions import Session
from compact.ledger.sessions import identity
from compact.policies import DEFAULT_POLICY
from compact.reports.accounts import SessionReport
from compact.reports.curves import Stage, epoch_at, stages_of
from compact.sessions.steering import Steering
from compact.simulation.forecast import forecast_for
from compact.tui.model import Model
from compact.tui.pages import Page, captions, timeline
from compact.tui.pages.session_list import SessionList
from compact.tui.session_order import Identity, ListedSession, family_of
from compact.tui.text import lines, muted, saving, title_of
from compact.tui.widgets.chart import ContextChart
from compact.tui.widgets.figures import PENDING, figure, figures
from compact.tui.widgets.label import Label
from compact.tui.widgets.table import Table
from compact.watch.subprocesses import run_in_subprocess
from compact.wording import harmless
from compact.workspace import open_workspace

_DWELL_SECONDS = 0.6
_GROWTH_WORTH_A_REPLAY = 1.25
_MOST_CALLS_REPLAYED_UNASKED = 1_000


class SessionsPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "go_to_epochs", "Epochs", priority=True),
        Binding("enter", "open_epoch", "Kept and dropped", priority=True),
        Binding("escape", "back", "Back"),
        Binding("c", "cut", "Cut"),
        Binding("u", "undo", "Undo"),
        Binding("i", "pins", "Pins"),
        Binding("z", "pause(False)", "Pause"),
        Binding("Z", "pause(True)", show=False),
        Binding("o", "hand_over", show=False),
    ]

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self._list, self._chart = SessionList(model, self._show_selected, self._choose_session), ContextChart()
        self._epochs = Table(
            timeline.COLUMNS, id="epochs", title="Epochs and cuts", moved=self._show_chart, chosen=self._open_epoch
        )
        self._session = Vertical(id="context", classes="panel")
        self._legend, self._countdown = Label(id="legend"), Label(id="countdown")
        self._savings, self._decision = Label(id="savings", title="Savings"), Label(id="decision")
        self._activity, self._welcome = Label(id="activity", title="Activity"), Label(id="welcome")
        self._shown: Identity | None = None
        self._replayed: object = None
        self._would_save = PENDING

    def compose(self) -> ComposeResult:
        with Vertical(id="side"):
            yield self._list
            yield self._activity
        with Vertical(id="detail"):
            with self._session:
                yield Horizontal(self._legend, self._countdown)
                yield self._chart
            yield Horizontal(self._epochs, self._savings, id="accounts")
            yield self._decision
        yield self._welcome

    def on_mount(self) -> None:
        self.set_interval(1, self._count_down)

    def enter(self) -> None:
        self.screen.set_focus(self._list.table)

    def show(self) -> None:
        is_empty = self.model.is_complete and not self.model.reports
        if is_empty != self.has_class("-empty"):
            self._welcome.show(captions.welcome())
            self.set_class(is_empty, "-empty")
            self.enter()
        self._list.show()
        self._activity.set_class(bool(self.model.notices), "-eventful")
        self._activity.show(captions.activity(self.model))
        self._show_selected()

    def point_out(self, key: Identity, at: float) -> None:
        """Selects a session, and the epoch that it was in at that time."""
        self._list.reveal(key)
        self._show_selected()
        epoch = epoch_at(self.model.reports[key].account, at)
        self._epochs.show(rows := self._epochs.rows, next((i for i, row in enumerate(rows) if row.epoch == epoch), 0))
        self.action_go_to_epochs()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "go_to_epochs":
                return self.screen.focused is self._list.table
            case "open_epoch" | "back":
                return self.screen.focused is self._epochs
            case "cut" | "undo":
                return not self.model.observe
        return True

    async def action_cut(self) -> None:
        from compact.tui.dialogs.cuts import CutDialog

        if report := self.model.report:
            await self.app.push_screen(CutDialog(self.model.monitor.flags, report.session))

    async def action_undo(self) -> None:
        from compact.tui.dialogs.cuts import UndoDialog

        if report := self.model.report:
            await self.app.push_screen(UndoDialog(self.model.monitor.flags, report.session))

    async def action_pins(self) -> None:
        from compact.tui.dialogs.pins import PinsDialog

        with self._reporting_errors():
            if report := self.model.report:
                steerings = (self._steering(report.session, of_project) for of_project in (False, True))
                await self.app.push_screen(PinsDialog(title_of(report.session), *steerings))

    def action_pause(self, of_project: bool) -> None:
        with self._reporting_errors():
            if report := self.model.report:
                steering = self._steering(report.session, of_project)
                self.notify(harmless(steering.unpause() if steering.is_paused else steering.pause()), markup=False)
                self._show_selected()

    async def action_hand_over(self) -> None:
        from compact.tui.dialogs.handoff import HandoffDialog

        if report := self.model.report:
            await self.app.push_screen(HandoffDialog(self.model.monitor.flags, report.session))

    def _steering(self, session: Session, of_project: bool) -> Steering:
        with open_workspace(**self.model.monitor.flags) as workspace:
            return Steering(workspace, session.cwd, None if of_project else session)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (CompactError, OSError) as error:
            self.notify(harmless(str(error)), severity="error", markup=False)

    def action_go_to_epochs(self) -> None:
        self.screen.set_focus(self._epochs)

    async def action_open_epoch(self) -> None:
        await self._epochs.action_choose()

    def action_back(self) -> None:
        self.enter()

    async def _choose_session(self, entry: ListedSession) -> None:
        self.action_go_to_epochs()

    async def _open_epoch(self, stage: Stage) -> None:
        from compact.tui.dialogs.epoch import EpochDialog

        if report := self.model.report:
            await self.app.push_screen(EpochDialog(self.model.monitor.flags, report.session, stage))

    @on(events.DescendantFocus)
    def _show_chart(self) -> None:
        stage = self._epochs.current if self._epochs.has_focus else None
        # The last chart stays for the moment that the next one takes, so that moving down the list does not flicker.
        self._chart.show(self.model.curve if self.model.report else None, stage.epoch if stage else None)

    def _show_selected(self) -> None:
        model, report = self.model, self.model.report
        self.query_one("#detail").visible = report is not None
        if report is None:
            return
        self._session.border_title = captions.heading(report)
        if curve := model.selected_curve:
            self._legend.show(captions.legend(curve, has_colour=not self.app.no_color))
        self._epochs.show(stages_of(report.account), None if self._shown == model.selected else 0, "No calls yet.")
        self._shown = model.selected
        self._decision.show(captions.decision(report, is_live=model.selected in model.live))
        self._show_chart()
        self._count_down()
        self._replay_if_due(report)
        self._show_savings()

    def _count_down(self) -> None:
        if self.display and (report := self.model.report):
            self._countdown.show(captions.countdown(report, time.time()))

    def _show_savings(self) -> None:
        if report := self.model.report:
            is_long = report.totals.calls > _MOST_CALLS_REPLAYED_UNASKED
            amount, source = (
                (muted("–"), "3 simulates it") if is_long else (self._would_save, f"{DEFAULT_POLICY}, simulated")
            )
            simulated = figure("Would save", amount, source)
            family = family_of(self.model.reports, identity(report.session)).values()
            self._savings.show(lines([figures([report], simulated, is_brief=True), *captions.asides(family)]))

    def _replay_if_due(self, report: SessionReport) -> None:
        wanted = self.model.selected, int(math.log(report.totals.calls + 1, _GROWTH_WORTH_A_REPLAY))
        if self.model.is_complete and wanted != self._replayed and report.totals.calls <= _MOST_CALLS_REPLAYED_UNASKED:
            self._replayed, self._would_save = wanted, PENDING
            self._replay(report.session)

    @work(exclusive=True)
    async def _replay(self, session: Session) -> None:
        await asyncio.sleep(_DWELL_SECONDS)
        try:
            self._would_save = saving(await run_in_subprocess(self.model.monitor.flags, forecast_for, session))
        except CompactError:
            self._would_save = muted("unknown")
        self._show_savings()
