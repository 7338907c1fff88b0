"""A session's course, call by call and epoch by epoch, from the ledger alone: no transcript is read for it."""

import logging
from bisect import bisect_left
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from compact.config import Config
from compact.errors import CompactError
from compact.history.context import Context
from compact.history.sessions import Session
from compact.history.situation import Situation
from compact.history.steps import History
from compact.ledger.accounts import Account, Epoch
from compact.ledger.cuts import CutRecord
from compact.reports.accounts import SessionReport
from compact.workspace import Workspace

log = logging.getLogger(__name__)


class Curve(Struct, frozen=True):
    report: SessionReport
    prompt_tokens: Sequence[int]
    cached_tokens: Sequence[int]
    appending_cut_calls: Sequence[int]
    """The first call to carry each cut that opened no epoch."""
    rereads: Sequence[tuple[int, int]]
    """The first call after a cut or a compaction, and the dropped tokens that the next ten fetched again."""
    policy: str
    threshold_tokens: int | None
    is_proxied: bool = False
    """If so, the policy and the threshold are the proxy's."""


class Stage(Struct, frozen=True):
    """An epoch with the cut that opened it, or a cut that has opened none."""

    at: float
    epoch: Epoch | None
    cut: CutRecord | None


def curve_of(workspace: Workspace, report: SessionReport) -> Curve:
    session, account = report.session, report.account
    times, prompts, cached = workspace.ledger.sessions.prompt_sizes(session)
    appended = [cut.reached["consumed"] for cut in account.cuts if cut.was_consumed and not cut.opens_epoch]
    hurt = [cut for cut in (account.harm.aftermaths if account.harm else ()) if cut.signs.refetched_tokens]
    rereads = [(bisect_left(times, cut.at), cut.signs.refetched_tokens) for cut in hurt]
    sizes = prompts, cached, [bisect_left(times, at) for at in appended], rereads
    row = workspace.ledger.sessions.row(session)
    is_proxied = row is not None and row.proxied_at > (times[-2] if len(times) > 1 else 0)
    proxys = workspace.ledger.derived.decoded(*_proxy_choice(session), Config) if is_proxied else None
    try:
        policy, settings = (proxys or workspace.config_for(session.cwd)).chosen()
    except CompactError as error:
        # A project's broken config must not hide its sessions.
        log.warning("%s", error)
        return Curve(report, *sizes, workspace.config.policy, None)
    if is_proxied and not proxys:
        return Curve(report, *sizes, policy.name, None)
    context = Context(History(session), account.context_tokens, min(prompts, default=0))
    return Curve(
        report, *sizes, policy.name, policy.threshold(Situation(context, account.budget), settings), is_proxied
    )


def note_proxied(workspace: Workspace, session: Session, at: float) -> None:
    """With the policy that the proxy goes by, since its flags are known to no other process."""
    config, (kind, key, basis) = workspace.config_for(session.cwd), _proxy_choice(session)
    choice = Config(policy=config.policy, threshold_tokens=config.threshold_tokens, policies=config.policies)
    with workspace.ledger.database.writing():
        workspace.ledger.derived.put(kind, [(key, basis, msgspec.msgpack.encode(choice))])
        workspace.ledger.sessions.note_proxied(session, at)


def _proxy_choice(session: Session) -> tuple[str, str, str]:
    return "proxy's policy", f"{session.assistant}/{session.id}", "1"


def epoch_at(account: Account, at: float) -> Epoch | None:
    """`at` may have been rounded down to a second."""
    begun = [epoch for epoch in account.epochs if epoch.started_at < at + 1] or account.epochs[:1]
    return begun[-1] if begun else None


def stages_of(account: Account) -> list[Stage]:
    """Every epoch and every cut, the newest first."""
    cuts = {cut.id: cut for cut in account.cuts}
    stages = [
        Stage(epoch.started_at, epoch, cuts.pop(epoch.cut_id, None) if epoch.opened_by == "cut" else None)
        for epoch in account.epochs
    ]
    stages += [Stage(cut.reached.get("consumed") or cut.reached["started"], None, cut) for cut in cuts.values()]
    return sorted(stages, key=lambda stage: stage.at)[::-1]
