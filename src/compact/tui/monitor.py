"""The watcher in a thread, and another that keeps a screen's figures current from the ledger."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from compact.errors import CompactError, LedgerSetAside
from compact.history.sessions import Session
from compact.ledger.sessions import identity
from compact.reports.accounts import SessionReport, report_on
from compact.reports.curves import Curve, curve_of
from compact.reports.limits import LimitReport, limit_reports
from compact.tui.session_order import Identity
from compact.watch.events import Changed, Event, Loaded, Loading, Notice
from compact.watch.watcher import Watcher
from compact.wording import counted
from compact.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)

_SESSIONS_PER_UPDATE = 250
_PAUSE_SECONDS = 0.02
_RETRY_SECONDS = 10


class MonitorUpdate(Struct, frozen=True):
    reports: list[SessionReport]
    """Of the sessions that changed."""
    curve: Curve | None
    """Of the selected session, if it or the selection changed."""
    is_complete: bool
    """History has loaded, and every session in it has been reported."""
    everyone: frozenset[Identity] | None = None
    """Given once after each loading. A new ledger lacks the sessions whose transcripts are gone."""
    limits: list[LimitReport] = []


class Halted(Struct, frozen=True):
    reason: str


News = Event | MonitorUpdate | Halted


class Monitor:
    """`emit` is called from other threads."""

    def __init__(self, emit: Callable[[News], None], flags: dict[str, Any], *, observe: bool) -> None:
        self.flags = flags
        self._emit = emit
        self._watcher = Watcher(self._take, observe=observe, **flags)
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._threads = [threading.Thread(target=self._guarded, args=[job]) for job in (self._watcher.run, self._run)]
        self._selected: Session | None = None
        self._loadings = self._loadings_reported = 0
        """The watcher loads at the start, and again into each new ledger."""

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._watcher.stop()

    def wait(self, seconds: float | None = None) -> bool:
        """After `stop`. False if the time is up while a session is still being taken over its boundary."""
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(seconds)
        return not any(thread.is_alive() for thread in self._threads)

    def select(self, session: Session) -> None:
        self._selected = session
        self._wake.set()

    def choose_policy(self, name: str) -> None:
        self.flags = self.flags | {"policy": name}
        self._watcher.choose_policy(name)
        self._wake.set()

    def _take(self, event: Event) -> None:
        self._loadings += isinstance(event, Loaded)
        if isinstance(event, Loading | Loaded | Changed):
            self._wake.set()
        if not isinstance(event, Changed):
            self._emit(event)

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except CompactError as error:
            self._emit(Halted(str(error)))
        except Exception as error:
            log.exception("The watcher stopped.")
            self._emit(Halted(f"The watcher stopped: {error!r}"))

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with open_workspace(**self.flags) as workspace:
                    self._report_changes(workspace)
            except LedgerSetAside as error:
                self._emit(Notice("warning", str(error)))
            except CompactError as error:
                self._emit(Notice("warning", str(error)))
                self._stopping.wait(_RETRY_SECONDS)

    def _report_changes(self, workspace: Workspace) -> None:
        sessions = workspace.ledger.sessions
        reported: dict[int, tuple[int, float]] = {}
        seen: set[Identity] = set()
        drawn: object = None
        skipped = 0
        while not self._stopping.is_set():
            self._wake.clear()
            loadings, workspace.flags = self._loadings, self.flags
            if workspace.ledger.database.is_replaced():
                return
            due = sorted(sessions.revisions().items() - reported.items(), key=lambda item: -item[1][1])
            batch = dict(due[:_SESSIONS_PER_UPDATE])
            reports = report_on(workspace, map(sessions.numbered, batch))
            reported |= batch
            seen.update(identity(report.session) for report in reports)
            curve, row = None, self._selected and sessions.row(self._selected)
            if row and drawn != (drawn := (row.number, row.revision, workspace.flags)):
                curve = curve_of(workspace, report_on(workspace, [row])[0])
            is_complete, everyone = loadings > 0 and len(batch) == len(due), None
            if is_complete and loadings != self._loadings_reported:
                self._loadings_reported, everyone = loadings, frozenset(seen)
            self._emit(
                MonitorUpdate(reports, curve, is_complete, everyone, limit_reports(workspace) if is_complete else [])
            )
            if loadings and not skipped and (skipped := sum(workspace.ledger.transcripts.skipped_lines().values())):
                self._emit(Notice("warning", f"Skipped {counted(skipped, 'unreadable line')}; see `compact doctor`."))
            self._stopping.wait(_PAUSE_SECONDS)
            if len(batch) == len(due) and not self._stopping.is_set():
                self._wake.wait()
