"""What else would lower this user's bill, measured on their own history. None of it loses any context."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from compact.assistants import CLIENTS, adapter_named
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History
from compact.reports.accounts import rebuilds_by_cause, report_on
from compact.simulation import simulate_history, totals
from compact.simulation.caching import LIFETIMES
from compact.simulation.replay import Setup
from compact.tuning.fixed_prompt import PartCost, part_costs
from compact.tuning.settings import KEEP_WARM, KEEP_WARM_CALLS, changes_for, described, is_made, lifetime_id
from compact.wording import counted
from compact.workspace import Workspace, history_of

_WEEK_SECONDS = 7 * 86_400
_LEAST_SHARE = 0.001
"""Of the bill. Less is not worth a change."""
_FEWEST_SESSIONS_TO_CALL_UNUSED = 3
_AVOIDABLE_REBUILDS = {
    "model changed": "Choose the model before a session grows, or switch after a pause.",
    "tools changed": "Connect MCP servers and load plugins before a session grows.",
    "settings changed": "Choose effort, thinking and speed before a session grows.",
}


class Suggestion(Struct, frozen=True):
    what: str
    change: str
    saving_usd_per_week: float
    saving_percent: float
    """Of the real bill of the sessions replayed."""
    id: str = ""
    """For `--apply`, if we can make the change."""


class Tuning(Struct, frozen=True):
    sessions: int
    weeks: float
    bill_usd_per_week: float
    policy: str
    suggestions: list[Suggestion]
    fixed_prompt: list[PartCost]


def tune(workspace: Workspace, limit: int) -> Tuning:
    """On the newest sessions, each with its subagents."""
    rows = list(islice((row for row in workspace.ledger.sessions.all() if not row.session.parent_id), limit))
    rows += [child for row in rows for child in workspace.ledger.sessions.children(row.session)]
    reports = [report for report in report_on(workspace, rows) if report.totals.calls]
    histories = []
    for report in reports:
        with suppress(CompactError):
            histories.append(history_of(workspace, report.session, every_branch=True))
    times = [step.at for history in histories for step in history.steps if step.at] or [0]
    weeks = max((max(times) - min(times)) / _WEEK_SECONDS, 1)
    bill_usd = sum(report.totals.priced_usd for report in reports)
    parts = part_costs(workspace, histories, weeks)

    found = [*_caching(workspace, histories), *_unused(parts, weeks)]
    for cause, rebuilds in rebuilds_by_cause(reports).items():
        if cause in _AVOIDABLE_REBUILDS:
            what = f"Avoid cache rebuilds: {cause}, {counted(rebuilds.count, 'time')}"
            found.append((rebuilds.usd or 0, what, _AVOIDABLE_REBUILDS[cause], ""))
    suggestions = [
        Suggestion(what, change, usd / weeks, 100 * usd / bill_usd, id)
        for usd, what, change, id in sorted(found, reverse=True)
        if usd > _LEAST_SHARE * bill_usd > 0 and not is_made(id)
    ]
    return Tuning(len(histories), weeks, bill_usd / weeks, workspace.config.policy, suggestions, parts)


_Found = tuple[float, str, str, str]
"""The saving over the whole time, what to do, how, and its id."""


def _caching(workspace: Workspace, histories: Sequence[History]) -> Iterator[_Found]:
    """Each figure is against the policy alone, so two of them do not add up."""
    groups: dict[tuple[str, bool], list[History]] = defaultdict(list)
    for history in histories:
        groups[history.session.assistant, bool(history.session.parent_id)].append(history)
    may_warm, warm_usd = not workspace.config.keep_warm.calls, 0.0
    for (assistant, of_subagents), group in groups.items():
        usual = Setup(keep_warm_calls=workspace.config.keep_warm.calls)
        can_warm = may_warm and not of_subagents and _can_keep_warm(workspace, group[0].session)
        warmed = replace(usual, keep_warm_calls=KEEP_WARM_CALLS) if can_warm else None
        ids = {name: lifetime_id(assistant, name, of_subagents) for name in LIFETIMES if assistant in CLIENTS}
        ids = {name: id for name, id in ids.items() if changes_for(id)}
        if not (warmed or ids):
            continue
        usual_usd = _cost_usd(workspace, group, usual)
        warm_alone = usual_usd - _cost_usd(workspace, group, warmed) if warmed else 0
        warm_usd += warm_alone
        for name, id in ids.items():
            what = f"Cache {'subagents' if of_subagents else 'sessions'} for {name} in {adapter_named(assistant).title}"
            usd = usual_usd - _cost_usd(workspace, group, replace(usual, cache_lifetime=name))
            yield usd, what, described(id), id
            both = usual_usd - _cost_usd(workspace, group, replace(warmed, cache_lifetime=name)) if warmed else 0
            if both > max(usd, warm_alone):
                yield both, f"{what}, and keep it warm", described(f"{id}+{KEEP_WARM}"), f"{id}+{KEEP_WARM}"
    yield (
        warm_usd,
        f"Keep the cache warm, with up to {KEEP_WARM_CALLS} calls in a pause",
        described(KEEP_WARM),
        KEEP_WARM,
    )


def _can_keep_warm(workspace: Workspace, newest: Session) -> bool:
    """Only the proxy, and a plugin that can send the client's request again."""
    row = workspace.ledger.sessions.row(newest)
    return adapter_named(newest.assistant).continues_for_summaries or bool(row and row.proxied_at)


def _cost_usd(workspace: Workspace, histories: Sequence[History], setup: Setup) -> float:
    [total] = totals([simulate_history(workspace, history, [workspace.config.policy], setup) for history in histories])
    return total.cost_usd or 0


def _unused(parts: Sequence[PartCost], weeks: float) -> Iterator[_Found]:
    """Each server by itself. Skills, agents and tools are many and small, so those of one assistant go together."""
    groups: dict[tuple[str, str, str], list[PartCost]] = defaultdict(list)
    for part in parts:
        if part.was_used is False and part.sessions >= _FEWEST_SESSIONS_TO_CALL_UNUSED and part.kind != "compact":
            groups[part.assistant, part.kind, part.name * (part.kind == "MCP server")].append(part)
    for (assistant, kind, _), group in groups.items():
        names = ", ".join(part.name for part in group[:6]) + ", …" * (len(group) > 6)
        change = group[0].removal if len(group) == 1 else f"Such as {group[0].name}: {group[0].removal}"
        usd = weeks * sum(part.cost_usd_per_week for part in group)
        what = f"Take out {counted(len(group), kind)} that {adapter_named(assistant).title} never used: {names}"
        yield usd, what, change, ""
