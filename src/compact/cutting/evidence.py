"""Started is not consumed: a cut counts only once a later call shows that it was carried."""

import math
from itertools import pairwise, takewhile

from compact.assistants import adapter_named
from compact.cutting import lifecycle
from compact.history.cuts import Cut
from compact.history.sessions import Session
from compact.history.steps import History
from compact.history.tokens import calibrate, estimated_tokens, text_tokens
from compact.ledger.cuts import CutRecord
from compact.workspace import Workspace


def is_in_transcript(session: Session, record: CutRecord) -> bool:
    """Whether the transcript shows this kind of cut. The others are replayed on each request from the ledger."""
    adapter = adapter_named(session.assistant)
    return record.route != "proxy" and (adapter.cuts_at_boundaries or adapter.stores_live_cuts)


def settle(workspace: Workspace, history: History) -> None:
    """Moves each cut that is on its way to the state that the history shows. The proxy settles its own."""
    cuts = workspace.ledger.cuts
    for record in cuts.of(history.session):
        if record.state in ("ready", "applied") and record.route != "proxy" and (cut := cuts.cut(record.id)):
            if is_in_transcript(history.session, record):
                _settle_recorded(workspace, history, record, cut)
            else:
                _settle_replayed(workspace, history, record, cut)
        elif record.state == "consumed" and record.route != "proxy":
            _notice_rewind(workspace, history, record)
    _notice_bypass(workspace, history)


def proxy_cuts_in_force(workspace: Workspace, session: Session) -> list[CutRecord]:
    """Those that only the proxy sends: the transcript holds no later cut that takes their place. Newest first."""
    active = [record for record in workspace.ledger.cuts.of(session) if record.is_active]
    return list(takewhile(lambda record: record.route == "proxy", reversed(active)))


def _notice_bypass(workspace: Workspace, history: History) -> None:
    """A call that the proxy never saw, and that is as large as before the cuts, ends them."""
    records = proxy_cuts_in_force(workspace, history.session)
    if not records or not history.session.path or not (row := workspace.ledger.sessions.row(history.session)):
        return
    removed = sum(record.removed_tokens for record in records)
    for before, step in pairwise(step for step in history.steps if step.usage):
        growth = step.usage.prompt_tokens - before.usage.prompt_tokens if step.usage and before.usage else 0
        if before.at >= int(row.proxied_at) and step.at > row.proxied_at and growth > removed / 2:
            for record in records:
                lifecycle.undo(workspace.ledger, record.id, step.at, "the session went on without the proxy")
            return


def confirm(workspace: Workspace, history: History, cut: Cut, index: int) -> None:
    """Marks the cut as carried by the step at `index`, and measures what it removed."""
    step = history.steps[index]
    removed = cut.tokens_before - cut.tokens_after
    if step.usage:
        removed = _prompt_without(history, cut, index) - step.usage.prompt_tokens
        removed += restored_tokens(workspace, history.session, history.steps[index - 1].at, step.at)
    lifecycle.consume(workspace.ledger, cut.id, step, removed)


def restored_tokens(workspace: Workspace, session: Session, call_at: float, until: float = math.inf) -> int:
    """What undoing has put back since a call, which measured the context without it."""
    return sum(
        r.removed_tokens for r in workspace.ledger.cuts.of(session) if call_at < r.reached.get("undone", 0) <= until
    )


def _settle_recorded(workspace: Workspace, history: History, record: CutRecord, cut: Cut) -> None:
    ledger, compactions = workspace.ledger, history.compactions
    position = next((i for i in reversed(range(len(compactions))) if compactions[i].cut_id == cut.id), None)
    if position is None:
        has_gone_on = any(step.at > record.reached[record.state] for step in history.steps[-1:])
        if has_gone_on and not _awaits_resume(history, record, cut):
            lifecycle.abandon(ledger, cut.id, "the session went on without it")
        return
    lifecycle.apply(ledger, history.session, cut, record.route, compactions[position].at)
    first = compactions[position].before_step
    if first == len(history.steps):
        return
    if any(later.before_step == first for later in compactions[position + 1 :]):
        lifecycle.abandon(ledger, cut.id, "another compaction took its place before any call")
    else:
        confirm(workspace, history, cut, first)


def _awaits_resume(history: History, record: CutRecord, cut: Cut) -> bool:
    """Whether the client will still send this cut, having neither rewound nor compacted since it was appended."""
    return (
        adapter_named(history.session.assistant).keeps_missed_cuts
        and record.state == "applied"
        and cut.first_kept_id in history.positions
        and all(compaction.at < record.reached["ready"] for compaction in history.compactions)
    )


def _notice_rewind(workspace: Workspace, history: History, record: CutRecord) -> None:
    """A rewind to before a cut takes it back, so it earns nothing on the calls that follow."""
    is_shown = any(compaction.cut_id == record.id for compaction in history.compactions)
    if not is_shown and adapter_named(history.session.assistant).cuts_at_boundaries:
        since = (step.at for step in history.steps if step.at > record.reached["consumed"])
        if record.first_call not in history.positions and (at := next(since, None)):
            lifecycle.undo(workspace.ledger, record.id, at, "the session was rewound to before it")


def _settle_replayed(workspace: Workspace, history: History, record: CutRecord, cut: Cut) -> None:
    newest = history.positions.get(cut.newest_id)
    if record.state != "applied" or newest is None or newest + 1 == len(history.steps):
        return
    usage = history.steps[newest + 1].usage
    # Nothing but its size shows whether a request was changed on its way out.
    uncut_tokens = _prompt_without(history, cut, newest + 1)
    if usage and usage.prompt_tokens >= (uncut_tokens + cut.tokens_after) / 2 > cut.tokens_after:
        return
    if usage or newest + 2 < len(history.steps):
        confirm(workspace, history, cut, newest + 1)


def _prompt_without(history: History, cut: Cut, index: int) -> int:
    """The prompt that the step at `index` would have had if nothing had been cut just before it."""
    steps, ratio = history.steps, calibrate(history.steps[:index])
    previous = steps[index - 1]
    if previous.usage:
        return previous.usage.prompt_tokens + estimated_tokens(previous, ratio)
    return cut.tokens_before + sum(text_tokens(message.text, ratio) for message in previous.after)
