"""The life of a summary: started, written or failed, then used or abandoned. Every attempt is charged."""

import time
from collections.abc import Iterable

from compact.cutting import lifecycle
from compact.cutting.summarisers import Attempt, Written, summarise_request
from compact.history.context import Context
from compact.history.cuts import Route, Summary, SummaryRequest
from compact.history.sessions import Session
from compact.history.situation import Situation
from compact.ledger.cuts import CutRecord
from compact.workspace import Workspace

PAUSE_AFTER_FAILURE_SECONDS = 120
"""A policy would ask again at every step, and pay for it each time."""
_GRACE_SECONDS = 120


class SummaryStore:
    """Where `decide` records a summary. This one keeps nothing."""

    def start(self, request: SummaryRequest, situation: Situation) -> str:
        """Why it must not be written now, if there is a reason."""
        return ""

    def finish(self, request: SummaryRequest, written: Written) -> Summary | None:
        return Summary(request, written.text, written.summariser)


class LedgerSummaries(SummaryStore):
    def __init__(self, workspace: Workspace, session: Session, route: Route = "live") -> None:
        self._workspace, self._ledger, self._session, self._route = workspace, workspace.ledger, session, route

    def start(self, request: SummaryRequest, situation: Situation) -> str:
        for record in () if situation.forced else self._ledger.cuts.of(self._session):
            if record.state == "failed" and time.time() - record.reached["failed"] < PAUSE_AFTER_FAILURE_SECONDS:
                return f"the summariser failed a moment ago: {record.note}"
        if older := situation.summary:
            lifecycle.abandon(self._ledger, older.request.id, "a newer summary was needed before it could be used")
        is_new = lifecycle.start(self._ledger, self._session, request, self._route)
        return "" if is_new else "a summary is already being written"

    def finish(self, request: SummaryRequest, written: Written) -> Summary | None:
        ledger = self._ledger
        with ledger.database.writing():
            charge(self._workspace, self._session, written.attempts)
            record = ledger.cuts.record(request.id)
            waited = time.time() - record.reached["started"] if record and request.blocking else 0
            if written.text is None:
                lifecycle.fail(ledger, request.id, written.error, summariser=written.summariser, blocked_seconds=waited)
            else:
                lifecycle.add_summary(ledger, Summary(request, written.text, written.summariser), waited)
        return ledger.cuts.summary(request.id)


def write_summary(
    workspace: Workspace, session: Session, request: SummaryRequest, written: Written | None = None
) -> None:
    """In the background: finishes a request that `decide` has started. Unless it is `written`, the summariser runs."""
    written = written or summarise_request(request, workspace.config.summariser)
    LedgerSummaries(workspace, session).finish(request, written)


def charge(workspace: Workspace, session: Session, attempts: Iterable[Attempt]) -> None:
    for attempt in attempts:
        workspace.ledger.sessions.add_summariser_call(session, attempt.model, attempt.provider, attempt.usage)


def open_summary(workspace: Workspace, context: Context, policy: str) -> Summary | None:
    """The one being written or waiting to be used. Any that no longer fits the context is abandoned."""
    cuts, found = workspace.ledger.cuts, None
    for record in cuts.of(context.history.session):
        if record.state in ("started", "ready") and (summary := cuts.summary(record.id)):
            if why := _staleness(workspace, context, policy, record, summary.request):
                lifecycle.abandon(workspace.ledger, record.id, why)
            else:
                found = summary
    return found


def _staleness(workspace: Workspace, context: Context, policy: str, record: CutRecord, request: SummaryRequest) -> str:
    settings = workspace.config.summariser
    longest_seconds = settings.timeout_seconds * (settings.retries + 1) + _GRACE_SECONDS
    if request.policy != policy:
        return "the policy was changed"
    if request.base_id != context.base_id:
        return "the context was cut or restored after its snapshot"
    if request.first_kept_id not in context.history.positions:
        return "the session was rewound past its snapshot"
    if record.state == "started" and time.time() - record.reached["started"] > longest_seconds:
        return "its summary never came back"
    return ""
