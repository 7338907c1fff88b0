"""Sessions with their accounts, and their sums, for the command line and the screen."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compact import __version__
from compact.assistants import adapter_named
from compact.assistants.base import Cursor
from compact.history.sessions import PROXIED, Call, NativeCompaction, Session
from compact.ledger.accounting import Facts, account_of
from compact.ledger.accounts import Account, Line, Rebuild, day_of
from compact.ledger.sessions import SessionRow
from compact.ledger.totals import Totals, total_of
from compact.locations import project_root
from compact.workspace import Workspace


class SessionReport(Struct, frozen=True):
    session: Session
    decision: str
    account: Account
    totals: Totals

    def cache_seconds_left(self, now: float) -> float:
        """Not above 0 once the cache has expired."""
        return self.account.last_call_at + self.account.ttl_seconds - now


class RebuildTotals(Struct, frozen=True):
    count: int
    tokens: int
    usd: float | None
    is_partial: bool


def report_on(workspace: Workspace, rows: Iterable[SessionRow], since: float | None = None) -> list[SessionReport]:
    """An account is worked out again only if its session, the prices or the time zone changed, or `since` splits it."""
    config, prices, reports, fresh, statuses = workspace.config, workspace.prices, [], [], []
    common = f"{__version__} {prices.basis} {time.tzname} {config.window_tokens} {config.output_reserve_tokens}"
    for row in rows:
        key, basis = str(row.number), f"{row.revision} {common}"
        if (account := workspace.ledger.derived.decoded("account", key, basis, Account)) is None:
            account = _work_out(workspace, row)
            fresh.append((key, basis, msgspec.msgpack.encode(account)))
            statuses.append((f"{row.session.assistant}/{row.session.id}", "1", _status(account)))
        if since is not None:
            account = _from_then_on(workspace, row, account, since)
        reports.append(SessionReport(row.session, row.decision, account, account.totals))
    if fresh:
        workspace.ledger.derived.put("account", fresh)
        workspace.ledger.derived.put("status", statuses)
    return reports


def prepare_accounts(workspace: Workspace, sessions: Iterable[Session]) -> None:
    """Lets a caller work accounts out while other processes are still reading files."""
    report_on(workspace, filter(None, map(workspace.ledger.sessions.row, sessions)))


def family_report(workspace: Workspace, session: Session, since: float | None = None) -> list[SessionReport]:
    """The session, then its subagents and theirs."""
    rows = [row] if (row := workspace.ledger.sessions.row(session)) else []
    for parent in rows:
        rows += [child for child in workspace.ledger.sessions.children(parent.session) if child not in rows]
    return report_on(workspace, rows, since)


def file_report(workspace: Workspace, session: Session, since: float | None = None) -> list[SessionReport]:
    """Like `family_report`, but of every call in the session's file, whichever session the ledger credits it to."""
    scan = adapter_named(session.assistant).scan(Path(session.path), Cursor())
    fullest = {call.key: call for call in sorted(scan.calls, key=lambda call: call.usage.total_tokens)}
    calls = sorted((fullest[key] for key in dict.fromkeys(call.key for call in scan.calls)), key=lambda call: call.at)
    reports = []
    for member in [session, *(each for each in scan.sessions if each.parent_id == session.id)]:
        if row := workspace.ledger.sessions.row(member):
            own_calls = [call for call in calls if call.session_id == member.id]
            natives = [native for native in scan.compactions if native.session_id == member.id]
            account = _account(workspace, row, [own_calls].copy, natives, since)
            reports.append(SessionReport(member, row.decision, account, account.totals))
    return reports


def is_inside(session: Session, folder: Path) -> bool:
    return bool(session.cwd) and any(Path(session.cwd).is_relative_to(form) for form in (folder, folder.resolve()))


def totals_by(reports: Sequence[SessionReport], key: Callable[[Session, Line], str]) -> dict[str, Totals]:
    groups: dict[str, list[Totals]] = defaultdict(list)
    for report in reports:
        for line in report.account.lines:
            groups[key(report.session, line)].append(line.totals)
    return {name: total_of(parts) for name, parts in sorted(groups.items())}


def breakdowns(reports: Sequence[SessionReport]) -> dict[str, dict[str, Totals]]:
    """Totals by day, by project and by model."""
    projects = {cwd: str(project_root(Path(cwd))) if cwd else "unknown" for cwd in {r.session.cwd for r in reports}}
    return {
        "day": totals_by(reports, lambda session, line: line.day),
        "project": totals_by(reports, lambda session, line: projects[session.cwd]),
        "model": totals_by(reports, lambda session, line: line.model or "unknown"),
    }


def rebuilds_by_cause(reports: Iterable[SessionReport]) -> dict[str, RebuildTotals]:
    """The dearest cause first."""
    groups: dict[str, list[Rebuild]] = defaultdict(list)
    for report in reports:
        for rebuild in report.account.rebuilds:
            groups[rebuild.cause].append(rebuild)
    totals = {}
    for cause, rebuilds in groups.items():
        costs = [rebuild.cost_usd for rebuild in rebuilds if rebuild.cost_usd is not None]
        tokens = sum(rebuild.tokens for rebuild in rebuilds)
        totals[cause] = RebuildTotals(len(rebuilds), tokens, sum(costs) if costs else None, len(costs) < len(rebuilds))
    return dict(sorted(totals.items(), key=lambda item: -(item[1].usd or 0)))


def _status(account: Account) -> bytes:
    """For the status line, which has no time to decode an account."""
    return msgspec.json.encode(
        {
            "epoch": max(len(account.epochs), 1),
            "context_tokens": account.context_tokens,
            "cache_expires_at": account.last_call_at and account.last_call_at + account.ttl_seconds,
            "has_cuts": any(cut.was_consumed for cut in account.cuts),
            "cut_saving_usd": account.totals.cut_saving_usd,
            "cut_saving_tokens": account.totals.cut_saving_tokens,
        }
    )


def _from_then_on(workspace: Workspace, row: SessionRow, whole: Account, since: float) -> Account:
    days, first_day = {line.day for line in whole.lines}, day_of(since)
    if "unknown" not in days and min(days, default="") > first_day:
        return whole
    if max(days - {"unknown"}, default="") < first_day:
        return replace(whole, lines=[], rebuilds=[])
    return _work_out(workspace, row, since)


def _work_out(workspace: Workspace, row: SessionRow, since: float | None = None) -> Account:
    sessions, session = workspace.ledger.sessions, row.session
    natives = sessions.compactions(session)
    own = _account(workspace, row, partial(sessions.call_batches, session), natives, since)
    if session.assistant != PROXIED or not own.cuts:
        return own
    # An assistant that names no session has its calls billed by its own transcript. Its cuts earn here all the same.
    seen = _account(workspace, row, partial(sessions.batches_with_twins, session), natives, since)
    bills = {(line.day, line.model): line.totals.billed() for line in own.lines}
    lines = [
        replace(line, totals=line.totals.without_bill() + bills.get((line.day, line.model), Totals()))
        for line in seen.lines
    ]
    return replace(seen, lines=lines, rebuilds=own.rebuilds)


def _account(
    workspace: Workspace,
    row: SessionRow,
    call_batches: Callable[[], Iterable[list[Call]]],
    natives: list[NativeCompaction],
    since: float | None,
) -> Account:
    sessions, session, config = workspace.ledger.sessions, row.session, workspace.config
    cuts, summariser_calls = workspace.ledger.cuts.of(session), sessions.summariser_calls(session)
    facts = Facts(
        row,
        call_batches,
        natives,
        cuts,
        summariser_calls,
        sessions.overhead_steps(session),
        partial(adapter_named(session.assistant).idle_compaction_tokens, session),
        workspace.ledger.misses.of(session),
        workspace.ledger.harms.of(session),
    )
    return account_of(facts, workspace.prices, config.window_tokens, config.output_reserve_tokens, since)
