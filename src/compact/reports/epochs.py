"""A session's epochs and cuts, with what each dropped, read from its transcript while that exists."""

from contextlib import suppress

from msgspec import Struct

from compact.assistants import proxied
from compact.cutting.situations import cut_in_force, load_context, situation_of
from compact.errors import CompactError
from compact.history.context import Context, context_of
from compact.history.refs import run_stub
from compact.history.sessions import Session
from compact.history.steps import History
from compact.ledger.accounts import Epoch
from compact.reports.accounts import SessionReport, family_report, file_report
from compact.reports.contents import Contents, Drop, Sizes, contents_of, drop_at, drop_of_cut
from compact.reports.harm import update_harm
from compact.workspace import Workspace, history_of


class Inspection(Struct, frozen=True):
    report: SessionReport
    contents: Contents | None = None
    """Of the next request. None, with no drops, once the transcript is gone."""
    threshold_tokens: int | None = None
    policy: str = ""
    drops_by_cut: dict[str, Drop] = {}
    drops_by_epoch: dict[int, Drop] = {}


def inspect(workspace: Workspace, session: Session, *, file_only: bool = False) -> Inspection:
    try:
        context = load_context(workspace, history_of(workspace, session))
        update_harm(workspace, context.history)
    except CompactError:
        context = None
    reports = (file_report if file_only else family_report)(workspace, session)
    if not reports:
        raise CompactError(f"Session {session.id} has made no calls yet.")
    if context is None:
        return Inspection(reports[0])
    history, account = context.history, reports[0].account
    cuts = filter(None, (workspace.ledger.cuts.cut(record.id) for record in account.cuts))
    sizes = Sizes()
    by_cut = {cut.id: drop for cut in cuts if (drop := drop_of_cut(history, cut, sizes))}
    by_epoch = {e.number: drop for e in account.epochs if (drop := _opening_drop(history, e, by_cut, sizes))}
    _make_recallable(workspace, history, [*by_cut.values(), *by_epoch.values()])
    if any(record.route == "proxy" for record in account.cuts):
        with suppress(CompactError):
            context = _add_proxied_drops(workspace, session, by_cut) or context
        by_epoch |= {e.number: by_cut[e.cut_id] for e in account.epochs if e.opened_by == "cut" and e.cut_id in by_cut}
    config = workspace.config_for(session.cwd)
    policy, settings = config.chosen()
    threshold = policy.threshold(situation_of(workspace, config, context, "mid_turn"), settings)
    return Inspection(reports[0], contents_of(context), threshold, policy.name, by_cut, by_epoch)


def _add_proxied_drops(workspace: Workspace, session: Session, by_cut: dict[str, Drop]) -> Context | None:
    """The proxy's cuts name steps of its own transcript. Returns the context there, if one of them is in force."""
    history = newest = proxied.history_through(session)
    for record in workspace.ledger.cuts.of(session):
        if record.route == "proxy" and (cut := workspace.ledger.cuts.cut(record.id)):
            if cut.newest_id not in history.positions:
                history = proxied.history_through(session, cut.newest_id)
            if drop := drop_of_cut(history, cut):
                by_cut[cut.id] = drop
                _make_recallable(workspace, history, [drop])
    in_force = cut_in_force(workspace, newest, "proxy")
    return context_of(newest, in_force) if in_force else None


def _opening_drop(history: History, epoch: Epoch, by_cut: dict[str, Drop], sizes: Sizes) -> Drop | None:
    if epoch.opened_by == "native compaction":
        return drop_at(history, epoch.started_at, sizes)
    return by_cut.get(epoch.cut_id) if epoch.opened_by == "cut" else None


def _make_recallable(workspace: Workspace, history: History, drops: list[Drop]) -> None:
    cuts = workspace.ledger.cuts
    if stubs := [run_stub(history, 0, drop.last_dropped - 1) for drop in drops if not cuts.stubs(drop.ref)]:
        cuts.add_stubs(history.session, stubs)
