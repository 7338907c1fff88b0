"""What a cut or an undo by hand would do, for the user to confirm. Nothing is written, and no summariser is called."""

from msgspec import Struct

from compact.assistants import adapter_named
from compact.engine.boundaries import cut_to_undo, require_reachable
from compact.engine.contents import Drop, drop_of_cut
from compact.engine.deciding import load_context, preview
from compact.engine.lookup import history_of
from compact.engine.settling import is_in_transcript
from compact.engine.state import Engine
from compact.errors import CannotCut
from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.sessions import Session
from compact.ledger.cuts import CutRecord


class Preview(Struct, frozen=True):
    decision: Cut | SummaryRequest
    drop: Drop | None
    objection: str
    """Why the policy would not cut now by itself. Empty if it would."""


def preview_by_hand(engine: Engine, session: Session) -> Preview:
    """Raises `CannotCut` if even a forced cut is impossible."""
    require_reachable(engine, session)
    context = load_context(engine, history_of(engine, session))
    decision, objection = preview(engine, context, "boundary"), ""
    if isinstance(decision, NoCut):
        decision, objection = preview(engine, context, "boundary", forced=True), decision.reason
    if isinstance(decision, NoCut):
        raise CannotCut(f"No cut: {decision.reason}.")
    return Preview(decision, drop_of_cut(context.history, decision) if isinstance(decision, Cut) else None, objection)


def preview_undo(engine: Engine, session: Session) -> CutRecord:
    """Raises `CannotCut` if there is no cut to undo, or a client would not see the undo."""
    record, adapter = cut_to_undo(engine, session), adapter_named(session.assistant)
    if is_in_transcript(session, record) and adapter.is_open(session):
        raise CannotCut(f"{adapter.title} has this session open and would not see an undo. Quit it first.")
    return record
