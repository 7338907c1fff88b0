"""The boundary route: a cut, or its undoing, as one append to a transcript that no client has open."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.assistants.base import refuse_subagent
from compact.cutting import inbox, lifecycle
from compact.cutting.announcement import announcement
from compact.cutting.evidence import proxy_cuts_in_force
from compact.cutting.pipeline import Delivery, cut_session, preview
from compact.cutting.refusals import refusal_in_transcript, take_back
from compact.cutting.situations import load_context
from compact.cutting.undo import undo_cut, undone_but_shown
from compact.errors import CannotCut, CompactError
from compact.files import private_dir
from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.refs import digest
from compact.history.sessions import PROXIED, Session
from compact.history.steps import History, Step
from compact.ledger.cuts import CutRecord
from compact.locations import state_dir
from compact.policies.base import Decision
from compact.sessions.intake import catch_up, find_sources
from compact.workspace import Workspace, history_of

_LOCK_WAIT_SECONDS = 900

_log = logging.getLogger(__name__)


def cut_at_boundary(workspace: Workspace, session: Session, *, forced: bool = False) -> Cut | NoCut:
    """Applies the chosen policy. Raises `CannotCut` if its cut cannot be delivered."""
    adapter = adapter_named(session.assistant)
    with _alone_with(session):
        require_reachable(workspace, session)
        _mend(workspace, session)
        history = history_of(workspace, session)
        if _restore(workspace, history):
            history = history_of(workspace, session)
        context = load_context(workspace, history)
        delivery = Delivery("boundary", lambda cut: adapter.append_cut(context.history.session, cut))
        decision = cut_session(workspace, context, "boundary", delivery, forced=forced)
        if isinstance(decision, Cut):
            inbox.post(session.assistant, session.id, announcement(decision, history))
        return NoCut(decision.reason) if isinstance(decision, SummaryRequest) else decision


def _restore(workspace: Workspace, history: History) -> bool:
    """Takes a cut out of the transcript if the provider refused it, or if it was undone while the client ran."""
    session, adapter = history.session, adapter_named(history.session.assistant)
    if refusal := refusal_in_transcript(workspace, history):
        inbox.take(session.assistant, session.id)
        notice = take_back(workspace, session, refusal.record, history.model, refusal.words)
        inbox.post(session.assistant, session.id, notice)
        if notice:
            _log.warning("%s", notice)
    if cut_id := undone_but_shown(workspace, history):
        adapter.append_undo(session, cut_id)
    return bool(cut_id)


def carry_over(workspace: Workspace, session: Session, cut: Cut, first_kept: Step) -> None:
    """Appends the proxy's last cut to the transcript, once the client has quit."""
    adapter = adapter_named(session.assistant)
    if not adapter.cuts_at_boundaries or session.parent_id:
        return
    catch_up(workspace, find_sources([session.assistant]))
    with _alone_with(session):
        row, records = workspace.ledger.sessions.row(session), proxy_cuts_in_force(workspace, session)
        if not (row and row.session.path and records and records[0].id == cut.id):
            return
        history = history_of(workspace, session := row.session)
        same = [step.id for step in history.steps if _what_it_said(step) == _what_it_said(first_kept)]
        # The proxy never cuts what precedes a request's first step, so its blocks lack an earlier summary.
        if len(same) == 1 and not history.compactions and sum(m.origin != "harness" for m in history.opening) == 1:
            moved = replace(cut, first_kept_id=same[0], newest_id=history.steps[-1].id)
            adapter.append_cut(session, moved)
            lifecycle.move_to_transcript(workspace.ledger, session, moved)
            return
        for record in records:
            lifecycle.undo(workspace.ledger, record.id, why="a cut in the transcript took its place")
    cut_at_boundary(workspace, session, forced=True)


def _what_it_said(step: Step) -> tuple[str, ...]:
    return tuple(call.id for call in step.calls) or (step.text.strip(),)


def preview_cut(workspace: Workspace, session: Session, *, forced: bool = False) -> Decision:
    return preview(workspace, load_context(workspace, history_of(workspace, session)), "boundary", forced)


def undo(workspace: Workspace, session: Session) -> CutRecord:
    with _alone_with(session):
        _mend(workspace, session)
        return undo_cut(workspace, session)


def finish_interrupted(workspace: Workspace) -> None:
    """Settles each cut that a killed process left between preparing it and recording it as applied."""
    for session in workspace.ledger.cuts.interrupted_sessions():
        with suppress(CompactError), _alone_with(session):
            _mend(workspace, session)
            history = load_context(workspace, history_of(workspace, session)).history
            for record in workspace.ledger.cuts.of(history.session):
                if record.state == "ready" and record.route == "boundary" and workspace.ledger.cuts.cut(record.id):
                    lifecycle.fail(workspace.ledger, record.id, "its process ended before it was appended")


def _mend(workspace: Workspace, session: Session) -> None:
    with suppress(OSError):
        if adapter_named(session.assistant).mend(session):
            for record in workspace.ledger.cuts.of(session)[-1:]:
                if not record.was_consumed:
                    lifecycle.abandon(workspace.ledger, record.id, "its append was torn, and was taken back")


def require_reachable(workspace: Workspace, session: Session) -> None:
    """Checked before deciding, since a decision may pay for a summary."""
    adapter = adapter_named(session.assistant)
    if session.assistant == PROXIED or not (session.path or session.parent_id):
        raise CannotCut("Only the proxy can cut this session. To cut sooner, restart it with a lower --threshold.")
    if not adapter.cuts_at_boundaries:
        raise CannotCut(f"{adapter.title} sessions are cut as they run, after `compact install {adapter.name}`.")
    refuse_subagent(session)
    if proxy_cuts_in_force(workspace, session):
        raise CannotCut("This session is cut by the proxy. Resume it through the proxy, or undo those cuts first.")
    if adapter.is_open(session):
        raise CannotCut(f"{adapter.title} has this session open and would not see a cut. Quit it first.")


@contextmanager
def _alone_with(session: Session) -> Iterator[None]:
    """Whoever comes second reads the transcript with the first one's cut in it."""
    from filelock import FileLock, Timeout

    lock = FileLock(private_dir(state_dir() / "locks") / digest(session.assistant, session.id, digits=2), mode=0o600)
    try:
        with lock.acquire(timeout=_LOCK_WAIT_SECONDS):
            yield
    except Timeout as error:
        raise CannotCut("Another compact process is still working on this session.") from error
