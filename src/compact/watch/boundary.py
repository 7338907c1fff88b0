"""The boundary route: a cut, or its undoing, as one append to a transcript that no client has open."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from compact.assistants import adapter_named
from compact.cutting.pipeline import cut_in_force, decide, load_context, preview, without_undone_cuts
from compact.errors import CannotCut, CompactError
from compact.files import private_dir
from compact.history.cuts import Cut, NoCut
from compact.history.refs import digest
from compact.history.sessions import PROXIED, Session
from compact.ledger.cuts import CutRecord
from compact.locations import state_dir
from compact.policies.base import Decision
from compact.workspace import Workspace, history_of

_LOCK_WAIT_SECONDS = 900


def cut_at_boundary(workspace: Workspace, session: Session, *, forced: bool = False) -> Cut | NoCut:
    """Applies the chosen policy. Raises `CannotCut` if its cut cannot be delivered."""
    adapter, cuts = adapter_named(session.assistant), workspace.ledger.cuts
    with _alone_with(session):
        require_reachable(workspace, session)
        _mend(workspace, session)
        context = load_context(workspace, history_of(workspace, session))
        decision = decide(workspace, context, "boundary", "boundary", forced=forced)
        if not isinstance(decision, Cut):
            return decision if isinstance(decision, NoCut) else NoCut(decision.reason)
        cuts.prepare(session, decision, "boundary")
        try:
            adapter.append_cut(context.history.session, decision)
        except CannotCut as error:
            cuts.move(decision.id, "failed", note=str(error))
            raise
        cuts.move(decision.id, "applied")
        return decision


def preview_cut(workspace: Workspace, session: Session, *, forced: bool = False) -> Decision:
    return preview(workspace, load_context(workspace, history_of(workspace, session)), "boundary", forced)


def cut_to_undo(workspace: Workspace, session: Session) -> CutRecord:
    """The cut that `undo` would take back."""
    history = without_undone_cuts(workspace, load_context(workspace, history_of(workspace, session)).history)
    in_force = cut_in_force(workspace, history)
    if in_force and (record := workspace.ledger.cuts.record(in_force.id)):
        return record
    if history.compactions and (cut_id := history.compactions[-1].cut_id):
        # The transcript knows of it although this ledger does not.
        return CutRecord(cut_id, "unknown", "boundary", "", "applied", {})
    proxied = [record for record in workspace.ledger.cuts.of(session) if record.route == "proxy" and record.is_active]
    if proxied:
        return proxied[-1]
    if history.compactions:
        raise CannotCut("The last compaction of this session is the assistant's own, which compact does not undo.")
    raise CannotCut("This session has no cut to undo.")


def undo(workspace: Workspace, session: Session) -> CutRecord:
    """Takes the cut in force back. Turns made since stay."""
    adapter = adapter_named(session.assistant)
    with _alone_with(session):
        _mend(workspace, session)
        record = cut_to_undo(workspace, session)
        if adapter.cuts_at_boundaries and record.route != "proxy":
            adapter.append_undo(session, record.id)
        # A fork may have inherited the cut, which then stays in force in its parent.
        if record in workspace.ledger.cuts.of(session):
            workspace.ledger.cuts.move(record.id, "undone")
        workspace.ledger.sessions.note_decision(session, "its last cut was undone")
        return record


def finish_interrupted(workspace: Workspace) -> None:
    """Settles each cut that a killed process left between preparing it and recording it as applied."""
    for session in workspace.ledger.cuts.interrupted_sessions():
        with suppress(CompactError), _alone_with(session):
            _mend(workspace, session)
            history = load_context(workspace, history_of(workspace, session)).history
            for record in workspace.ledger.cuts.of(history.session):
                if record.state == "ready" and record.route == "boundary" and workspace.ledger.cuts.cut(record.id):
                    workspace.ledger.cuts.move(record.id, "failed", note="its process ended before it was appended")


def _mend(workspace: Workspace, session: Session) -> None:
    with suppress(OSError):
        if adapter_named(session.assistant).mend(session):
            for record in workspace.ledger.cuts.of(session)[-1:]:
                if not record.was_consumed:
                    workspace.ledger.cuts.move(record.id, "abandoned", note="its append was torn, and was taken back")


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
