"""The life of a summary: started, written or failed, then used or abandoned. Every attempt is charged."""

import time
from collections.abc import Iterable

from compact.cutting.summarisers import Attempt, Written, summarise
from compact.history.context import Context
from compact.history.cuts import Summary, SummaryRequest
from compact.history.sessions import Session
from compact.ledger.cuts import CutRecord
from compact.workspace import Workspace

PAUSE_AFTER_FAILURE_SECONDS = 120
_GRACE_SECONDS = 120


def write_summary(workspace: Workspace, session: Session, request: SummaryRequest) -> Written:
    """Runs the configured summariser on a request that `decide` has started, and records the outcome."""
    written = summarise(workspace.config.summariser, request.instructions, request.text, request.max_tokens)
    finish_summary(workspace, session, request, written)
    return written


def finish_summary(workspace: Workspace, session: Session, request: SummaryRequest, written: Written) -> None:
    """Also for a door that has the summary written by its own means."""
    cuts = workspace.ledger.cuts
    with workspace.ledger.database.writing():
        charge(workspace, session, written.attempts)
        record = cuts.record(request.id)
        waited = time.time() - record.reached["started"] if record and request.blocking else 0
        if written.text is None:
            cuts.move(request.id, "failed", note=written.error, summariser=written.summariser, blocked_seconds=waited)
        else:
            cuts.finish_summary(Summary(request, written.text, written.summariser), waited)


def charge(workspace: Workspace, session: Session, attempts: Iterable[Attempt]) -> None:
    for attempt in attempts:
        workspace.ledger.sessions.add_summariser_call(session, attempt.model, attempt.provider, attempt.usage)


def open_summary(workspace: Workspace, context: Context, policy: str) -> Summary | None:
    """The one being written or waiting to be used. Any that no longer fits the context is abandoned."""
    cuts, found = workspace.ledger.cuts, None
    for record in cuts.of(context.history.session):
        if record.state in ("started", "ready") and (summary := cuts.summary(record.id)):
            if why := _staleness(workspace, context, policy, record, summary.request):
                cuts.move(record.id, "abandoned", note=why)
            else:
                found = summary
    return found


def recent_failure(workspace: Workspace, session: Session) -> CutRecord | None:
    """A policy would ask again at every step, and pay for it each time."""
    failures = (record for record in workspace.ledger.cuts.of(session) if record.state == "failed")
    return next((r for r in failures if time.time() - r.reached["failed"] < PAUSE_AFTER_FAILURE_SECONDS), None)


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
