"""`compact watch --plain`: one line for each event."""

import signal
import time
from typing import Any

import click
import msgspec

from compact.assistants import adapters
from compact.cli.output import harmless_json, say, warn
from compact.history.sessions import Session
from compact.ledger.sessions import identity
from compact.reports.accounts import report_on
from compact.watch.events import Changed, Event, Loaded, Notice
from compact.watch.watcher import Watcher
from compact.wording import counted, dollars, one_line, short_id, tokens
from compact.workspace import Workspace, open_workspace


def print_events(flags: dict[str, Any], *, observe: bool, as_json: bool) -> None:
    lines = EventLines(flags, observe, as_json)
    watcher = Watcher(lines.show, observe=observe, **flags)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: watcher.stop())
    watcher.run()


class EventLines:
    def __init__(self, flags: dict[str, Any], observe: bool, as_json: bool) -> None:
        self._flags, self._observe, self._as_json = flags, observe, as_json
        self._calls_shown: dict[tuple[str, str], int] = {}
        self._consumed_shown: set[str] = set()
        self._started_at = time.time()

    def show(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._print(event.kind, event.text, event.session)
        elif isinstance(event, Loaded):
            with open_workspace(**self._flags) as workspace:
                self._show_start(workspace)
        elif isinstance(event, Changed):
            with open_workspace(**self._flags) as workspace:
                for session in event.sessions:
                    self._show_calls(workspace, session)

    def _show_start(self, workspace: Workspace) -> None:
        known = len(workspace.ledger.sessions.revisions())
        mode = f"policy {workspace.config.chosen()[0].name}{', only observing' * self._observe}"
        self._print("watching", f"{counted(known, 'session')} so far, {mode}")
        if not known:
            roots = ", ".join(str(root) for adapter in adapters() for root in adapter.roots())
            self._print("waiting", f"no transcripts yet in {roots}. `compact demo` shows a made-up session.")
        if skipped := workspace.ledger.transcripts.skipped_lines():
            self._print(
                "warning", f"Skipped {counted(sum(skipped.values()), 'unreadable line')}; see `compact doctor`."
            )

    def _show_calls(self, workspace: Workspace, session: Session) -> None:
        for report in report_on(workspace, filter(None, [workspace.ledger.sessions.row(session)])):
            totals = report.totals
            for cut in report.account.cuts:
                if cut.reached.get("consumed", 0) > self._started_at and cut.id not in self._consumed_shown:
                    self._consumed_shown.add(cut.id)
                    self._print(
                        "consumed", f"cut {cut.id} took {tokens(cut.removed_tokens)} tokens off a call", session
                    )
            if totals.calls != self._calls_shown.get(identity(session), 0):
                self._calls_shown[identity(session)] = totals.calls
                cost = dollars(totals.cost_usd, is_partial=totals.is_partial)
                size = tokens(report.account.context_tokens)
                self._print(
                    "call", f"{totals.calls}, context {size}, {totals.cached_share:.0%} cached, {cost}", session
                )

    def _print(self, kind: str, text: str, session: Session | None = None) -> None:
        name = f"{session.assistant} {short_id(session.id)} " if session else ""
        if self._as_json:
            about = {"assistant": session.assistant, "session": session.id} if session else {}
            click.echo(harmless_json(msgspec.json.encode({"event": kind, "at": time.time(), "text": text, **about})))
        elif kind == "warning":
            warn(f"{name}{text}")
        else:
            say(one_line(f"{time.strftime('%H:%M:%S')} {name}{kind}: {text}"))
