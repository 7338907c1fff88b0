"""Takes a cut back when the provider refuses the first request that carries it. The proxy does so by itself."""

import re
from typing import NamedTuple

from compact.assistants import adapter_named
from compact.cutting import lifecycle
from compact.cutting.controls import note_refusal
from compact.cutting.evidence import settle
from compact.cutting.summarisers.failures import safe_message
from compact.cutting.undo import IN_SESSION
from compact.history.sessions import Session
from compact.history.steps import History
from compact.ledger.cuts import CutRecord
from compact.wire.refusals import STATUSES, refusal_in
from compact.workspace import Workspace

_STATUS = re.compile(r"(?<![\w.,-])[45]\d\d(?![\w-]|[.,]\d)")


class Refused(NamedTuple):
    record: CutRecord
    words: str


def blames_the_request(words: str, status: int = 0) -> bool:
    """Not an overflow, the account or passing trouble. Some clients give the status only in the words."""
    if not status and (found := _STATUS.search(words)):
        status = int(found[0])
    return status in (0, *STATUSES) and refusal_in(status, words) not in (None, "overflow")


def untried_cut(workspace: Workspace, history: History) -> CutRecord | None:
    """The cut in force, if no call has been answered since it was made."""
    settle(workspace, history)
    record = next((each for each in reversed(workspace.ledger.cuts.of(history.session)) if each.is_active), None)
    if not record or record.route == "proxy" or record.state != "applied" or not history.steps:
        return None
    cut = workspace.ledger.cuts.cut(record.id)
    return record if cut and cut.newest_id == history.steps[-1].id else None


def refusal_in_transcript(workspace: Workspace, history: History) -> Refused | None:
    if not (record := untried_cut(workspace, history)):
        return None
    words = adapter_named(history.session.assistant).error_since(history.session, record.id)
    return Refused(record, words) if blames_the_request(words) else None


def take_back(workspace: Workspace, session: Session, record: CutRecord, model: str, words: str) -> str:
    """Records it, and returns what to tell the user. A transcript that holds the cut still needs its undo."""
    words = safe_message(words)
    lifecycle.undo(workspace.ledger, record.id, why=f"{IN_SESSION}, since the provider refused it: {words}")
    notice = note_refusal(record.route, model, words)
    adapter = adapter_named(session.assistant)
    if adapter.cuts_live and adapter.cuts_at_boundaries:
        # Both routes make the same request.
        note_refusal("boundary" if record.route == "live" else "live", model, words)
    return notice
