"""What a policy is told about a stored session: its context with our cut in force, its budget, cache and prices."""

import time

from msgspec.structs import replace

from compact.config import Config
from compact.cutting.controls import Scope, load_controls, scopes_of
from compact.cutting.evidence import is_in_transcript, restored_tokens, settle
from compact.cutting.harm import rereads_after
from compact.cutting.keep_warm import warmed_at
from compact.cutting.overhead import overhead_steps
from compact.cutting.pins import current, pins_for
from compact.history.context import Context, context_of, sized_by_text
from compact.history.cuts import Cut, Route
from compact.history.sessions import Session
from compact.history.situation import Cache, Moment, Situation
from compact.history.steps import History
from compact.history.tokens import usage_misses_text
from compact.ledger.baseline import budget_of
from compact.ledger.cache import lifetime_seconds
from compact.ledger.model_names import is_local
from compact.workspace import Workspace


def load_context(workspace: Workspace, history: History) -> Context:
    """What the model would read now, with our cut in force if there is one."""
    settle(workspace, history)
    workspace.ledger.sessions.note_overhead_steps(history.session, overhead_steps(history))
    context = context_of(history, cut_in_force(workspace, history))
    if not history.steps or context.is_just_cut:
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
        config.window_tokens or session.window_tokens,
        listed,
        peak,
        natives,
        config.output_reserve_tokens,
        is_local(model, provider),
    )
    used_at = max(steps[-1].at, steps[-1].warmed_at, warmed_at(workspace, session)) if steps and steps[-1].at else 0
    idle_seconds = max(time.time() - used_at, 0) if used_at else 0
    prices = workspace.prices.prices(model, provider, context.tokens)
    cache = Cache(lifetime_seconds(steps), idle_seconds)
    rereads = rereads_after(workspace, session, workspace.ledger.harms.of(session))
    pins = tuple(map(current, pins_for(load_controls(), session_scopes(session))))
    return Situation(context, budget, cache, prices, moment, forced, pressure, rereads=rereads, pins=pins)


def session_scopes(session: Session) -> list[Scope]:
    return scopes_of(session.cwd, session.id, session.parent_id)


def is_proxied(workspace: Workspace, history: History) -> bool:
    """Whether its newest call went through the proxy: the proxy last saw it after the call before that."""
    row = workspace.ledger.sessions.row(history.session)
    return row is not None and len(history.steps) > 1 and row.proxied_at > history.steps[-2].at
