"""The slash commands. All but undo are answered as in any assistant."""

from compact.cutting import lifecycle
from compact.cutting.undo import IN_SESSION, cut_to_undo
from compact.errors import CannotCut, CompactError
from compact.hooks.claude.questions import Question, question_in
from compact.hooks.commands import LEDGER_WAIT_SECONDS, answer
from compact.hooks.entry import Payload
from compact.wording import harmless
from compact.workspace import open_workspace


def command(payload: Payload) -> Payload:
    question = question_in(payload)
    try:
        undone = _undo(question) if question.command == "undo" else None
    except CompactError as error:
        return {"text": harmless(str(error))}
    return undone or {"text": answer(question.session, question.command, question.query)}


def status(payload: Payload) -> Payload:
    """Earlier plugins have an event for this command, and one for the next."""
    return command(payload | {"command": "status"})


def wiki(payload: Payload) -> Payload:
    return command(payload | {"command": "wiki"})


def _undo(question: Question) -> Payload | None:
    """None unless the client holds the cut. `undo.py` does the rest."""
    with open_workspace(LEDGER_WAIT_SECONDS) as workspace:
        records = workspace.ledger.cuts.of(question.session)
        if not records or (record := cut_to_undo(workspace, question.session)).route == "proxy":
            return None
        if record.id not in (own.id for own in records):
            raise CannotCut("This session was forked after that cut. Only the session it came from can undo it.")
        lifecycle.undo(workspace.ledger, record.id, why=IN_SESSION)
    if question.can_reload:
        return {"text": "Taking the last cut back.", "needs_reload": True}
    return {"text": "The last cut is taken back when this process ends. Resume the session to get the context back."}
