"""Asks the chosen policy about a session. Every route decides here."""

import time

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.config import Config
from compact.cutting.lifecycle import is_in_transcript, restored_tokens, settle
from compact.cutting.overhead import errands_of
from compact.cutting.summaries import open_summary, recent_failure, write_summary
from compact.history.context import Context, context_of, sized_by_text
from compact.history.cuts import Cut, NoCut, Route, SummaryRequest
from compact.history.situation import Cache, Moment, Situation
from compact.history.steps import History
from compact.history.tokens import usage_misses_text
from compact.ledger.baseline import budget_of
from compact.ledger.cache import lifetime_seconds
from compact.policies.base import Decision
from compact.workspace import Workspace

STEPS_LEFT_ALONE_AFTER_UNDO = 10


def load_context(workspace: Workspace, history: History) -> Context:
    """What the model would read now, with our cut in force if there is one."""
    settle(workspace, history)
    workspace.ledger.sessions.note_errands(history.session, errands_of(history))
    context = context_of(history, cut_in_force(workspace, history))
    if not history.steps or (context.cut and context.cut.newest_id == history.steps[-1].id):
        return context
    return replace(context, tokens=context.tokens + restored_tokens(workspace, history.session, history.steps[-1].at))


def cut_in_force(workspace: Workspace, history: History, route: Route = "live") -> Cut | None:
    """The newest cut that is replayed on this route and still fits; else the one that the transcript shows."""
    last = history.compactions[-1] if history.compactions else None
    ids = [
        record.id
        for record in reversed(workspace.ledger.cuts.of(history.session))
        if record.is_active
        and record.route == route
        and not is_in_transcript(history.session, record)
        and record.reached["applied"] > (last.at if last else 0)
    ]
    cuts = map(workspace.ledger.cuts.cut, [*ids, last.cut_id] if last and last.cut_id else ids)
    return next((cut for cut in cuts if cut and cut.first_kept_id in history.positions), None)


def without_undone_cuts(workspace: Workspace, history: History) -> History:
    """A client that stores live cuts shows an undone one until its next call."""
    if not adapter_named(history.session.assistant).stores_live_cuts:
        return history
    undone = {record.id for record in workspace.ledger.cuts.of(history.session) if record.state == "undone"}
    compactions = list(history.compactions)
    while compactions and compactions[-1].cut_id in undone:
        compactions.pop()
    return replace(history, compactions=tuple(compactions))


def situation_of(
    workspace: Workspace, config: Config, context: Context, moment: Moment, forced: bool = False, pressure: int = 0
) -> Situation:
    session, steps = context.history.session, context.history.steps
    if forced and usage_misses_text(steps):
        context = sized_by_text(context)
    last = next((step for step in reversed(steps) if step.model), None)
    model, provider = (last.model, last.provider) if last else ("", "")
    peak = max((step.usage.prompt_tokens for step in steps if step.usage), default=0)
    natives = workspace.ledger.sessions.compactions(session)
    listed = workspace.prices.window_tokens(model, provider)
    budget = budget_of(
        config.window_tokens or session.window_tokens, listed, peak, natives, config.output_reserve_tokens
    )
    idle_seconds = max(time.time() - steps[-1].at, 0) if steps and steps[-1].at else 0
    prices = workspace.prices.prices(model, provider, context.tokens)
    return Situation(context, budget, Cache(lifetime_seconds(steps), idle_seconds), prices, moment, forced, pressure)


def preview(workspace: Workspace, context: Context, moment: Moment, forced: bool = False) -> Decision:
    """What the policy would do, with nothing recorded and no summariser called."""
    if not forced and (hold := _reason_to_hold(workspace, context, moment)):
        return NoCut(hold)
    config = workspace.config_for(context.history.session.cwd)
    policy, settings = config.chosen()
    return policy.decide(situation_of(workspace, config, context, moment, forced), settings)


def decide(
    workspace: Workspace,
    context: Context,
    moment: Moment,
    route: Route,
    *,
    forced: bool = False,
    pressure: int = 0,
    writes_summaries: bool = True,
) -> Decision:
    """The policy's decision, with its reason noted for the screen.

    A blocking summary is written here, as is any summary at a boundary. A `SummaryRequest` that comes back has been
    started in the ledger: the caller passes it to `write_summary` in the background, and carries on uncut.
    Without `writes_summaries` a blocking request comes back too, and the caller asks again once it is written.
    """
    decision = unnoted_decision(workspace, context, moment, route, forced, pressure, writes_summaries)
    workspace.ledger.sessions.note_decision(context.history.session, decision.reason)
    return decision


def unnoted_decision(
    workspace: Workspace,
    context: Context,
    moment: Moment,
    route: Route,
    forced: bool,
    pressure: int,
    writes_summaries: bool = True,
) -> Decision:
    """For a caller that must not wait for the ledger's write lock, and notes the reason later."""
    session, cuts = context.history.session, workspace.ledger.cuts
    if not forced and (hold := _reason_to_hold(workspace, context, moment)):
        return NoCut(hold)
    if not forced and route != "proxy" and is_proxied(workspace, context.history):
        return NoCut("it goes through the proxy, which cuts it")
    config = workspace.config_for(session.cwd)
    policy, settings = config.chosen()
    pending = open_summary(workspace, context, policy.name)
    situation = replace(situation_of(workspace, config, context, moment, forced, pressure), summary=pending)
    decision = policy.decide(situation, settings)
    if not isinstance(decision, SummaryRequest):
        return decision

    if not forced and (failure := recent_failure(workspace, session)):
        return NoCut(f"the summariser failed a moment ago: {failure.note}")
    if pending:
        cuts.move(pending.request.id, "abandoned", note="a newer summary was needed before it could be used")
    if not cuts.start(session, decision, route):
        return NoCut("a summary is already being written")
    if not writes_summaries or (not decision.blocking and moment != "boundary"):
        return decision
    written = write_summary(workspace, session, decision)
    if written.text is None:
        return NoCut(f"the summariser failed, and nothing was dropped: {written.error}")
    result = policy.decide(replace(situation, summary=cuts.summary(decision.id)), settings)
    return NoCut(result.reason) if isinstance(result, SummaryRequest) else result


def is_proxied(workspace: Workspace, history: History) -> bool:
    """Whether its newest call was, and so was sent after the one before."""
    row = workspace.ledger.sessions.row(history.session)
    return row is not None and len(history.steps) > 1 and row.proxied_at > history.steps[-2].at


def _reason_to_hold(workspace: Workspace, context: Context, moment: Moment) -> str:
    steps = context.history.steps
    if context.cut and steps and context.cut.newest_id == steps[-1].id:
        return "it was cut, and no call has been made since"
    undone_at = max((r.reached.get("undone", 0) for r in workspace.ledger.cuts.of(context.history.session)), default=0)
    wanted = 1 if moment == "boundary" else STEPS_LEFT_ALONE_AFTER_UNDO
    if undone_at and sum(step.at > undone_at for step in steps) < wanted:
        return "its last cut was undone, so it is left alone for now"
    return ""
