"""The states of a cut. Nothing else changes them, and a move that is not in the table does nothing.

started ──▶ ready ──▶ applied ──▶ consumed
   │          │          │           │
   └──────────┴─▶ failed ├───────────┴─▶ undone
              abandoned ◀┘
"""

import time
from typing import Any

from msgspec.structs import replace

from compact.history.cuts import Cut, CutState, Route, Summary, SummaryRequest
from compact.history.sessions import Session
from compact.history.steps import Step
from compact.ledger import Ledger
from compact.ledger.cuts import CutRecord

_COMES_FROM: dict[CutState, tuple[CutState, ...]] = {
    "ready": ("started",),
    "applied": ("ready",),
    "consumed": ("applied",),
    "abandoned": ("started", "ready", "applied"),
    "failed": ("started", "ready"),
    "undone": ("applied", "consumed"),
}


def start(ledger: Ledger, session: Session, request: SummaryRequest, route: Route) -> bool:
    """Its summary is about to be written. False if that is already under way, or done."""
    record = CutRecord(request.id, request.policy, route, request.reason, "started", {"started": time.time()})
    with ledger.database.writing():
        if (known := ledger.cuts.record(request.id)) and known.state not in ("abandoned", "failed", "undone"):
            return False
        ledger.cuts.put(session, record, None, Summary(request))
    return True


def add_summary(ledger: Ledger, summary: Summary, blocked_seconds: float) -> None:
    """The request's text is dropped here, since the transcript has it."""
    with ledger.database.writing():
        if _move(ledger, summary.request.id, "ready", summariser=summary.summariser, blocked_seconds=blocked_seconds):
            ledger.cuts.put_summary(replace(summary, request=replace(summary.request, text="")))


def prepare(ledger: Ledger, session: Session, cut: Cut, route: Route) -> None:
    """Stores the cut and its refs, as ready."""
    now = time.time()
    with ledger.database.writing():
        record = ledger.cuts.record(cut.id)
        if record and record.is_active:
            return
        if record is None or record.state != "ready":
            record = CutRecord(cut.id, cut.policy, route, cut.reason, "ready", {"started": now, "ready": now})
        sizes = {"tokens_before": cut.tokens_before, "tokens_after": cut.tokens_after}
        record = replace(record, route=route, reason=cut.reason, opens_epoch=cut.opens_epoch, **sizes)
        ledger.cuts.put(session, record, cut, ledger.cuts.summary(cut.id))
        ledger.cuts.add_stubs(session, cut.stubs)


def apply(ledger: Ledger, session: Session, cut: Cut, route: Route, at: float = 0) -> None:
    """It was delivered, and the next request should carry it. A cut that could not be stored before is stored now."""
    with ledger.database.writing():
        if not ledger.cuts.is_prepared(cut.id):
            prepare(ledger, session, cut, route)
        _move(ledger, cut.id, "applied", at)


def move_to_transcript(ledger: Ledger, session: Session, cut: Cut) -> None:
    """A cut of the proxy's has been appended, with the transcript's ids of its steps."""
    with ledger.database.writing():
        if record := ledger.cuts.record(cut.id):
            ledger.cuts.put(session, replace(record, route="boundary"), cut, ledger.cuts.summary(cut.id))


def consume(ledger: Ledger, cut_id: str, first_call: Step, removed_tokens: int) -> None:
    _move(ledger, cut_id, "consumed", first_call.at, removed_tokens=removed_tokens, first_call=first_call.id)


def abandon(ledger: Ledger, cut_id: str, why: str) -> bool:
    return _move(ledger, cut_id, "abandoned", note=why)


def fail(ledger: Ledger, cut_id: str, why: str, **facts: Any) -> None:
    _move(ledger, cut_id, "failed", note=why, **facts)


def undo(ledger: Ledger, cut_id: str, at: float = 0, why: str = "") -> None:
    _move(ledger, cut_id, "undone", at, note=why)


def _move(ledger: Ledger, cut_id: str, state: CutState, at: float = 0, **facts: Any) -> bool:
    with ledger.database.writing():
        record = ledger.cuts.record(cut_id)
        if record is None or record.state not in _COMES_FROM[state]:
            return False
        ledger.cuts.update(replace(record, state=state, reached={**record.reached, state: at or time.time()}, **facts))
    return True
