"""The boundary route: a cut, or its undoing, as one append to a transcript that no client has open."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from compact.assistants import adapter_named
from compact.cutting import lifecycle
from compact.cutting.pipeline import Delivery, cut_session, preview
from compact.cutting.situations import load_context
from compact.cutting.undo import undo_cut
from compact.errors import CannotCut, CompactError
from compact.files import private_dir
from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.refs import digest
from compact.history.sessions import PROXIED, Session
from compact.ledger.cuts import CutRecord
from compact.locations import state_dir
from compact.policies.base import Decision
from compact.workspace import Workspace, history_of

_LOCK_WAIT_SECONDS = 900


def cut_at_boundary(workspace: Workspace, session: Session, *, forced: bool = False) -> Cut | NoCut:
    """Applies the chosen policy. Raises `CannotCut` if its cut cannot be delivered."""
    adapter = adapter_named(session.assistant)
    with _alone_with(session):
        require_reachable(workspace, session)
        _mend(workspace, session)
        context = load_context(workspace, history_of(workspace, session))
        delivery = Delivery("boundary", lambda cut: adapter.append_cut(context.history.session, cut))
        decision = cut_session(workspace, context, "boundary", delivery, forced=forced)
        return NoCut(decision.reason) if isinstance(decision, SummaryRequest) else decision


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
    if session.parent_id:
        raise CannotCut("This is a subagent's session, which ends with its task. Cut its parent instead.")
    if any(record.route == "proxy" and record.is_active for record in workspace.ledger.cuts.of(session)):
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
