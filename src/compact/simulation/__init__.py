"""What-if replay: what policies would have cost on recorded sessions, and what they would have lost.

It measures cost and lost context, not task success. No decision sees anything that came after it.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History
from compact.simulation import clearing
from compact.simulation.billing import Part, known_sum, real_bill_usd
from compact.simulation.caching import recached
from compact.simulation.calls import record_calls
from compact.simulation.replay import Outcome, Replay, Setup
from compact.simulation.subagents import subagent_histories
from compact.workspace import Workspace, history_of

log = logging.getLogger(__name__)

BASELINE = "the real bill: the reported usage at API list prices, plus an estimate for native compactions"
CAVEAT = "A simulation. It measures cost and lost context, not task success: the agent is taken to act as it did."
RECENT_SESSIONS = 30

_AS_USUAL = Setup()


class Simulation(Struct, frozen=True):
    session: Session
    bill_usd: float | None
    """The baseline. None if a model's price, or all usage, is unknown."""
    curve: list[int]
    """The real size of each call's prompt."""
    outcomes: list[Outcome]
    """One for each policy."""
    clearing: Outcome | None = None
    subagents: "tuple[Simulation, ...]" = ()
    """Not in the figures above. `totals` adds them."""


class Total(Struct, frozen=True):
    """Of one policy over several sessions. The money is that of the sessions whose prices are known."""

    policy: str
    sessions: int
    subagents: int
    """How many of the sessions are."""
    priced_sessions: int
    dearer_sessions: int
    calls: int
    bill_usd: float | None
    cost_usd: float | None
    saving_usd: float | None
    saving_percent: float | None
    peak_tokens: int
    cuts_started: int
    cuts_consumed: int
    native_compactions: int
    summaries: int
    blocking_summaries: int
    blocking_seconds: float | None
    overlapped_share: float | None
    """Of the time spent on summaries, the share in which the agent went on working."""
    parts_usd: dict[Part, float]
    uncached_tokens: int
    misses: int
    misses_per_100_calls: float
    is_inferred: bool


def simulate(workspace: Workspace, session: Session, policies: Sequence[str], setup: Setup = _AS_USUAL) -> Simulation:
    return _with_subagents(workspace, history_of(workspace, session, every_branch=True), policies, setup)


def _with_subagents(workspace: Workspace, history: History, policies: Sequence[str], setup: Setup) -> Simulation:
    """A trace is of the main thread alone."""
    subagents = () if setup.on_cut else subagent_histories(workspace, history.session)
    return replace(
        simulate_history(workspace, history, policies, setup),
        subagents=tuple(simulate_history(workspace, each, policies, setup) for each in subagents),
    )


def simulate_history(
    workspace: Workspace, history: History, policies: Sequence[str], setup: Setup = _AS_USUAL
) -> Simulation:
    config, billed = workspace.config_for(history.session.cwd), workspace.ledger.sessions.calls(history.session)
    calls, outcomes = record_calls(history, config, workspace.prices, billed), []
    inherited = _inherited_steps(workspace, history)
    bill_usd = real_bill_usd(calls, workspace.prices, inherited)
    keep_warm_calls = 0 if history.session.parent_id else setup.keep_warm_calls
    if setup.cache_lifetime or keep_warm_calls:
        calls = list(recached(calls, workspace.prices, setup.cache_lifetime, keep_warm_calls))
    for policy, settings in map(config.chosen, policies):
        guidance = policy.guidance
        settings = guidance.for_replay(settings) if guidance else settings
        outcome = Replay(history, calls, (policy, settings), workspace.prices, setup).run(inherited)
        outcome.is_inferred = guidance is not None and not guidance.lessons(history.steps)
        outcomes.append(outcome)
    curve = [call.prompt_tokens for call in calls[inherited:]]
    cleared = None
    if setup.with_clearing:
        cleared = clearing.Clearing(history, calls, config.chosen("none"), workspace.prices, setup).run(inherited)
        cleared.policy = clearing.NAME
    return Simulation(history.session, bill_usd, curve, outcomes, cleared)


def _inherited_steps(workspace: Workspace, history: History) -> int:
    """How many come before the first call that the ledger credits to this session. A fork has its origin's."""
    times, prompts, cached = workspace.ledger.sessions.prompt_sizes(history.session)
    sizes = [step.usage and (step.usage.prompt_tokens, step.usage.cache_read_tokens) for step in history.steps]
    alike = [index for index, size in enumerate(sizes) if prompts and size == (prompts[0], cached[0])]
    first_own = min(alike, key=lambda index: abs(history.steps[index].at - times[0]), default=0)
    return first_own if any(sizes[:first_own]) else 0


def simulate_recent(
    workspace: Workspace,
    policies: Sequence[str],
    setup: Setup = _AS_USUAL,
    limit: int = RECENT_SESSIONS,
    max_bytes: float = math.inf,
) -> Iterator[Simulation]:
    """The newest main sessions in the ledger that made a call and can still be read."""
    for row in workspace.ledger.sessions.all():
        if limit <= 0:
            return
        path = Path(row.session.path)
        if row.session.parent_id or (path.suffix != ".db" and path.is_file() and path.stat().st_size > max_bytes):
            continue
        try:
            history = history_of(workspace, row.session, every_branch=True)
        except CompactError as error:
            log.info("Not simulated: %s", error)
            continue
        is_only_copy = any(step.usage for step in history.steps) and not workspace.ledger.sessions.calls(row.session)
        if history.steps and not is_only_copy:
            limit -= 1
            yield _with_subagents(workspace, history, policies, setup)


def totals(simulations: Sequence[Simulation]) -> list[Total]:
    """One for each policy."""
    members = with_subagents(simulations)
    return [_total(members, outcomes) for outcomes in zip(*(s.outcomes for s in members), strict=True)]


def with_subagents(simulations: Sequence[Simulation]) -> list[Simulation]:
    return [member for simulation in simulations for member in (simulation, *simulation.subagents)]


def baseline_totals(simulations: Sequence[Simulation]) -> list[Total]:
    """Of the baselines besides the real bill, where they were simulated."""
    members = [member for member in with_subagents(simulations) if member.clearing]
    return [_total(members, [member.clearing for member in members if member.clearing])] if members else []


def _total(members: Sequence[Simulation], outcomes: Sequence[Outcome]) -> Total:
    bills = [member.bill_usd for member in members]
    subagents = sum(len(member.subagents) for member in members)
    pairs = zip(bills, (outcome.cost_usd for outcome in outcomes), strict=True)
    priced = [(bill, cost) for bill, cost in pairs if bill is not None and cost is not None]
    bill, cost = sum(bill for bill, _ in priced), sum(cost for _, cost in priced)
    calls, misses = sum(len(o.curve) for o in outcomes), sum(o.misses for o in outcomes)
    summary_seconds = sum(outcome.summary_seconds for outcome in outcomes)
    parts = [o.parts_usd for usd, o in zip(bills, outcomes, strict=True) if None not in (usd, o.cost_usd)]
    return Total(
        policy=outcomes[0].policy,
        sessions=len(outcomes),
        subagents=subagents,
        priced_sessions=len(priced),
        dearer_sessions=sum(cost > 1.02 * bill for bill, cost in priced),
        calls=calls,
        bill_usd=bill if priced else None,
        cost_usd=cost if priced else None,
        saving_usd=bill - cost if priced else None,
        saving_percent=100 * (1 - cost / bill) if bill else None,
        peak_tokens=max(max(o.curve, default=0) for o in outcomes),
        cuts_started=sum(o.cuts_started for o in outcomes),
        cuts_consumed=sum(o.cuts_consumed for o in outcomes),
        native_compactions=sum(o.native_compactions for o in outcomes),
        summaries=sum(o.summaries for o in outcomes),
        blocking_summaries=sum(o.blocking_summaries for o in outcomes),
        blocking_seconds=known_sum(o.blocking_seconds for o in outcomes),
        overlapped_share=sum(o.overlapped_seconds for o in outcomes) / summary_seconds if summary_seconds else None,
        parts_usd={name: sum(part[name] for part in parts) for name in parts[0]} if parts else {},
        uncached_tokens=sum(outcome.uncached_tokens for outcome in outcomes),
        misses=misses,
        misses_per_100_calls=100 * misses / calls if calls else 0,
        is_inferred=any(o.is_inferred for o in outcomes),
    )
