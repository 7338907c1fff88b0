"""The main job: follow the transcripts, and act when a session that was active reaches a boundary."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from compact.assistants import adapter_named
from compact.errors import CompactError, LedgerSetAside
from compact.history.sessions import Session
from compact.ledger.sessions import identity
from compact.reports.accounts import report_on
from compact.sessions.intake import catch_up
from compact.watch.boundary import finish_interrupted
from compact.watch.events import Changed, Event, Liveness, Loaded, Loading, Notice
from compact.watch.follower import Follower
from compact.watch.jobs import try_cut, try_learn
from compact.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)

_TICK_SECONDS = 1
_QUIET_SECONDS = 0.5
"""A client writes its last records just after it lets go of a session."""
_BURST_SECONDS = 0.02
_RETRY_SECONDS = 10
_MAY_BE_OPEN_SECONDS = 7 * 86_400
_SUBPROCESS_FROM_BYTES = 4 * 2**20

T = TypeVar("T")


class _Stopped(Exception):
    pass


@dataclass
class _Active:
    """A session that has been active while we ran, and has not been taken over its last boundary yet."""

    session: Session
    changed_at: float
    cold_at: float
    ask_at: float = 0
    job: "Future[float | None] | None" = None
    was_idle: bool = False


class Watcher:
    """`run` blocks until `stop`. `emit` is called from the thread that runs it and from one other."""

    def __init__(self, emit: Callable[[Event], None], *, observe: bool = False, **flags: Any) -> None:
        self._emit, self._observe, self._flags = emit, observe, flags
        self._stopping = threading.Event()
        self._follower = Follower()
        self._active: dict[tuple[str, str], _Active] = {}
        self._live: frozenset[tuple[str, str]] = frozenset()
        self._started_at = time.time()
        # Summaries and git take seconds, and the screen must not wait for them.
        self._worker = ThreadPoolExecutor(1, "boundaries")

    def stop(self) -> None:
        self._stopping.set()
        self._follower.wake()

    def choose_policy(self, name: str) -> None:
        """For every boundary from now on, and for sessions that the last policy kept waiting."""
        self._flags = self._flags | {"policy": name}
        for active in list(self._active.values()):
            active.ask_at = 0

    def run(self) -> None:
        """Raises `CompactError` if it cannot start. Later trouble with the ledger or the disk is waited out."""
        has_started = False
        try:
            with self._follower:
                while not self._stopping.is_set():
                    try:
                        with open_workspace(**self._flags) as workspace:
                            self._load(workspace)
                            has_started = True
                            self._follow(workspace)
                    except LedgerSetAside as error:
                        self._emit(Notice("warning", str(error)))
                    except CompactError as error:
                        if not has_started:
                            raise
                        self._emit(Notice("warning", str(error)))
                        self._stopping.wait(_RETRY_SECONDS)
        except _Stopped:
            pass
        finally:
            self._worker.shutdown(cancel_futures=True)

    def _load(self, workspace: Workspace) -> None:
        catch_up(workspace, on_batch=lambda batch: self._report_progress(batch.done_bytes, batch.total_bytes))
        if not self._observe:
            finish_interrupted(workspace)
        for row in workspace.ledger.sessions.all():
            session = row.session
            if session.active_at < self._started_at - _MAY_BE_OPEN_SECONDS:
                break
            if session.active_at >= self._started_at or (not session.parent_id and _is_open(session)):
                self._activate(workspace, session)
        self._emit(Loaded())

    def _report_progress(self, done_bytes: int, total_bytes: int) -> None:
        if self._stopping.is_set():
            raise _Stopped
        self._emit(Loading(done_bytes, total_bytes))

    def _follow(self, workspace: Workspace) -> None:
        checked_at, ledger_version = 0.0, _ledger_version(workspace)
        revisions = workspace.ledger.sessions.revisions()
        while not self._stopping.is_set():
            sources = self._follower.wait(_TICK_SECONDS)
            if workspace.ledger.database.is_replaced():
                raise LedgerSetAside("The ledger was set aside or deleted. A new one is made from the transcripts.")
            has_read = sources != [] and bool(catch_up(workspace, sources))
            # A hook or another watcher may have read the new lines first, so the ledger says what is new.
            if has_read or ledger_version != (ledger_version := _ledger_version(workspace)):
                revisions = self._take_news(workspace, revisions)
            if has_read or time.monotonic() - checked_at >= _TICK_SECONDS / 2:
                checked_at = time.monotonic()
                self._check_boundaries()
            if has_read:
                self._stopping.wait(_BURST_SECONDS)

    def _take_news(self, workspace: Workspace, before: dict[int, tuple[int, float]]) -> dict[int, tuple[int, float]]:
        now = workspace.ledger.sessions.revisions()
        changed = []
        for number, (_, active_at) in now.items() - before.items():
            session = workspace.ledger.sessions.numbered(number).session
            changed.append(session)
            # A file that appears with old times in it was restored or copied.
            if active_at > before.get(number, (0, self._started_at - 1))[1]:
                self._activate(workspace, session)
        if changed:
            self._emit(Changed(changed))
        return now

    def _activate(self, workspace: Workspace, session: Session) -> None:
        if (row := workspace.ledger.sessions.row(session)) and session.path:
            ttl_seconds = report_on(workspace, [row])[0].account.ttl_seconds
            cold_at = min(session.active_at, time.time()) + ttl_seconds
            self._active[identity(session)] = _Active(session, time.time(), cold_at)

    def _check_boundaries(self) -> None:
        now, live = time.time(), set()
        for key, active in list(self._active.items()):
            is_open, is_cold = _is_open(active.session), now >= active.cold_at
            if is_open or (is_open is None and not is_cold):
                live.add(key)
            if active.job:
                self._collect(key, active, active.job, bool(is_open))
            elif now < max(active.changed_at + _QUIET_SECONDS, active.ask_at):
                continue
            elif key not in live or (is_cold and not active.was_idle):
                active.was_idle = bool(is_open)
                active.job = self._worker.submit(self._pass_boundary, active.session)
        if live != self._live:
            self._live = frozenset(live)
            self._emit(Liveness(self._live))

    def _collect(self, key: tuple[str, str], active: _Active, job: "Future[float | None]", is_open: bool) -> None:
        if not job.done():
            return
        active.job, retry_seconds = None, job.result()
        if retry_seconds is not None:
            active.ask_at = time.time() + retry_seconds + _TICK_SECONDS
        elif not is_open and not active.was_idle:
            del self._active[key]

    def _pass_boundary(self, session: Session) -> float | None:
        retry_seconds = None
        try:
            if not session.parent_id and adapter_named(session.assistant).cuts_at_boundaries:
                notice, retry_seconds = self._run(partial(try_cut, observe=self._observe), session)
                self._emit(notice)
            for notice in self._run(try_learn, session):
                self._emit(notice)
        except (CompactError, OSError, sqlite3.Error) as error:
            self._emit(Notice("warning", str(error), session))
        except Exception:
            log.exception("Session %s could not be taken over its boundary.", session.id)
        return retry_seconds

    def _run(self, job: Callable[[Workspace, Session], T], session: Session) -> T:
        """Reading a large transcript here would hold up the screen, and its memory would never be given back."""
        if (path := Path(session.path)).is_file() and path.stat().st_size > _SUBPROCESS_FROM_BYTES:
            import asyncio

            from compact.watch.subprocesses import run_in_subprocess

            return asyncio.run(run_in_subprocess(self._flags, job, session))
        with open_workspace(**self._flags) as workspace:
            return job(workspace, session)


def _is_open(session: Session) -> bool | None:
    return adapter_named(session.assistant).is_open(session)


def _ledger_version(workspace: Workspace) -> int:
    """Changes when another connection has written."""
    return int(workspace.ledger.database.execute("PRAGMA data_version").fetchone()[0])
