"""All that the pages show, as the monitor last reported it."""

from collections import deque
from dataclasses import dataclass, field

from compact.ledger.sessions import identity
from compact.reports.accounts import SessionReport
from compact.reports.curves import Curve
from compact.reports.limits import LimitReport
from compact.simulation.forecast import Forecast
from compact.tui.monitor import Monitor, MonitorUpdate
from compact.tui.session_order import Identity
from compact.watch.events import Loading, Notice

_KEPT_NOTICES = 100


@dataclass
class Model:
    monitor: Monitor
    policy: str
    observe: bool
    is_demo: bool
    reports: dict[Identity, SessionReport] = field(default_factory=dict)
    live: frozenset[Identity] = frozenset()
    selected: Identity | None = None
    curve: Curve | None = None
    loading: Loading | None = None
    is_complete: bool = False
    notices: deque[tuple[float, Notice]] = field(default_factory=lambda: deque(maxlen=_KEPT_NOTICES))
    """The newest first, each with its time."""
    forecast: Forecast | None = None
    is_forecasting: bool = False
    limits: list[LimitReport] = field(default_factory=list)
    saved_policy: str = ""
    """The one that the other routes go by."""

    @property
    def report(self) -> SessionReport | None:
        return self.reports.get(self.selected) if self.selected else None

    @property
    def has_consumed_cuts(self) -> bool:
        return any(cut.was_consumed for report in self.reports.values() for cut in report.account.cuts)

    def take(self, update: MonitorUpdate) -> None:
        self.reports.update((identity(report.session), report) for report in update.reports)
        self.curve = update.curve or self.curve
        self.limits = update.limits if update.is_complete else self.limits
        if update.everyone is not None:
            self.reports = {key: report for key, report in self.reports.items() if key in update.everyone}
            self.selected = self.selected if self.selected in self.reports else None

    def select(self, key: Identity | None) -> None:
        if key != self.selected:
            self.selected = key
            if self.report:
                self.monitor.select(self.report.session)

    @property
    def selected_curve(self) -> Curve | None:
        """It arrives a moment after the selection has changed."""
        return self.curve if self.curve and identity(self.curve.report.session) == self.selected else None
