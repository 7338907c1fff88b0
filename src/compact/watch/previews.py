"""What a cut or an undo by hand would do, for the user to confirm. Nothing is written, and no summariser is called."""

from msgspec import Struct

from compact.assistants import adapter_named
from compact.cutting.evidence import is_in_transcript
from compact.cutting.pipeline import preview
from compact.cutting.situations import load_context
from compact.cutting.undo import cut_to_undo
from compact.errors import CannotCut
from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.sessions import Session
from compact.ledger.cuts import CutRecord
from compact.reports.contents import Drop, drop_of_cut
from compact.watch.boundary import require_reachable
from compact.workspace import Workspace, history_of


class Preview(Struct, frozen=True):
    decision: Cut | SummaryRequest
    drop: Drop | None
    objection: str
    """Why the policy would not cut now by itself. Empty if it would."""


def preview_by_hand(workspace: Workspace, session: Session) -> Preview:
    """Raises `CannotCut` if even a forced cut is impossible."""
    require_reachable(workspace, session)
    context = load_context(workspace, history_of(workspace, session))
    decision, objection = preview(workspace, context, "boundary"), ""
    if isinstance(decision, NoCut):
        decision, objection = preview(workspace, context, "boundary", forced=True), decision.reason
    if isinstance(decision, NoCut):
        raise CannotCut(f"No cut: {decision.reason}.")
    return Preview(decision, drop_of_cut(context.history, decision) if isinstance(decision, Cut) else None, objection)


def preview_undo(workspace: Workspace, session: Session) -> CutRecord:
    """Raises `CannotCut` if there is no cut to undo, or a client would not see the undo."""
    record, adapter = cut_to_undo(workspace, session), adapter_named(session.assistant)
    if is_in_transcript(session, record) and adapter.is_open(session):
        raise CannotCut(f"{adapter.title} has this session open and would not see an undo. Quit it first.")
    return record
