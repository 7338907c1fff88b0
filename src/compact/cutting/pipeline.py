"""A cut's whole way, on every route.

1. A route notices a moment, and calls `cut_session` with its `Delivery`.
2. `decide` asks the policy. If that wants a summary, it has one written and asks again. The library, the simulator and
   the observing proxy store nothing, and call only this.
3. The cut is stored as ready, so that its refs work whatever happens next. The route delivers it: it is applied.
4. A later call shows that it was carried (`evidence.py`): it is consumed. `undo.py` takes it back.

Every change of state is made by `lifecycle.py`.
"""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.cutting import lifecycle
from compact.cutting.controls import load_controls
from compact.cutting.harm import count_harm, rereads_after
from compact.cutting.situations import is_proxied, session_scopes, situation_of
from compact.cutting.summaries import LedgerSummaries, SummaryStore, open_summary
from compact.cutting.summarisers import Written, summarise_request
from compact.errors import CannotCut
from compact.history.context import Context
from compact.history.cuts import Cut, NoCut, Route, SummaryRequest
from compact.history.situation import Cache, Moment, Situation
from compact.policies.base import AnyPolicy, Decision, Settings
from compact.workspace import Workspace

STEPS_LEFT_ALONE_AFTER_UNDO = 10

Summariser = Callable[[SummaryRequest], Written | None]
"""None if the summary is being written in the background."""
LedgerWork = Callable[[Workspace], object]

_NO_STORE = SummaryStore()


@dataclass(frozen=True)
class Delivery:
    """All that differs between the routes."""

    route: Route
    deliver: Callable[[Cut], object] = lambda cut: None
    """Raises `CannotCut` if it cannot. A route that answers a plugin with the cut has nothing to do here."""
    objection: Callable[[Cut], str] = lambda cut: ""
    """Why the route does not want this cut, which is then not recorded."""
    is_certain: bool = True
    """False if the client may still drop the cut. It then stays ready until the transcript shows it."""
    summarise_later: Callable[[SummaryRequest], bool] = lambda request: False
    """True if the route has the summary written in the background, and will ask again."""
    summarise_now: Callable[[SummaryRequest], Written | None] = lambda request: None
    """For a route that can have the session's own model write it. None leaves it to the configured summariser."""
    record_later: Callable[[LedgerWork], None] | None = None
    """For a route that must not wait for the ledger's write lock. It keeps the order of the work."""
    new_model: str = ""
    """Set if the next call goes to another model than the last, whose cache is cold."""
    ttl_seconds: float = 0
    """Set if the request asks for a cache lifetime that the usage does not show."""

    def record(self, workspace: Workspace, work: LedgerWork) -> None:
        self.record_later(work) if self.record_later else work(workspace)


def decide(
    policy: AnyPolicy,
    settings: Settings,
    situation: Situation,
    summariser: Summariser = lambda request: None,
    store: SummaryStore = _NO_STORE,
) -> Decision:
    """A `SummaryRequest` comes back only if its summary is being written in the background, or by no summariser."""
    decision = policy.decide(situation, settings)
    if not isinstance(decision, SummaryRequest):
        return decision
    if refusal := store.start(decision, situation):
        return NoCut(refusal)
    if (written := summariser(decision)) is None:
        return decision
    summary = store.finish(decision, written)
    if written.text is None:
        return NoCut(f"the summariser failed, and nothing was dropped: {written.error}")
    decision = policy.decide(replace(situation, summary=summary), settings)
    return NoCut(decision.reason) if isinstance(decision, SummaryRequest) else decision


def cut_session(
    workspace: Workspace,
    context: Context,
    moment: Moment,
    delivery: Delivery,
    *,
    forced: bool = False,
    pressure: int = 0,
) -> Decision:
    """Decides, records and delivers. A `Cut` comes back only if it was delivered. Raises the route's `CannotCut`."""
    session, route = context.history.session, delivery.route
    decision = _decision(workspace, context, moment, delivery, forced, pressure)
    if isinstance(decision, Cut) and (objection := delivery.objection(decision)):
        decision = NoCut(objection)
    delivery.record(workspace, lambda own: own.ledger.sessions.note_decision(session, decision.reason))
    if not isinstance(decision, Cut):
        return decision

    cut = decision
    try:
        lifecycle.prepare(workspace.ledger, session, cut, route)
    except sqlite3.OperationalError:
        # The ledger is busy. Applying the cut stores it too, and that has time until the model has answered.
        if not delivery.record_later:
            raise
    try:
        delivery.deliver(cut)
    except CannotCut as error:
        lifecycle.fail(workspace.ledger, cut.id, str(error))
        raise
    if delivery.is_certain:
        delivery.record(workspace, lambda own: lifecycle.apply(own.ledger, session, cut, route))
    return cut


def preview(workspace: Workspace, context: Context, moment: Moment, forced: bool = False) -> Decision:
    """What the policy would do, with nothing recorded and no summariser called."""
    if hold := _reason_to_hold(workspace, context, "boundary", forced):
        return NoCut(hold)
    config = workspace.config_for(context.history.session.cwd)
    return decide(*config.chosen(), situation_of(workspace, config, context, moment, forced))


def _decision(
    workspace: Workspace, context: Context, moment: Moment, delivery: Delivery, forced: bool, pressure: int
) -> Decision:
    if hold := _reason_to_hold(workspace, context, delivery.route, forced, delivery.new_model):
        return NoCut(hold)
    if not forced and delivery.route != "proxy" and is_proxied(workspace, context.history):
        return NoCut("it goes through the proxy, which cuts it")
    session = context.history.session
    config = workspace.config_for(session.cwd)
    policy, settings = config.chosen()
    situation = situation_of(workspace, config, context, moment, forced, pressure)
    # A subagent may not have been given our tools.
    if delivery.route == "live" and not session.parent_id:
        situation = replace(situation, recall_tool=adapter_named(session.assistant).recall_tool)
    if delivery.ttl_seconds:
        situation = replace(situation, cache=replace(situation.cache, ttl_seconds=delivery.ttl_seconds))
    if delivery.new_model:
        cold = Cache(situation.cache.ttl_seconds, situation.cache.ttl_seconds)
        situation = replace(
            situation, cache=cold, prices=workspace.prices.prices(delivery.new_model, "", context.tokens)
        )
    situation = replace(situation, summary=open_summary(workspace, context, policy.name))

    def summariser(request: SummaryRequest) -> Written | None:
        if delivery.summarise_later(request):
            return None
        return delivery.summarise_now(request) or summarise_request(request, workspace.config.summariser)

    store = LedgerSummaries(workspace, session, delivery.route)
    decision = decide(policy, settings, situation, summariser, store)
    # Counting what earlier cuts made the agent fetch again reads the whole history, so it waits for a cut to be due.
    if policy.learns and isinstance(decision, Cut) and (harm := count_harm(workspace, context.history)):
        delivery.record(workspace, lambda own: own.ledger.harms.save(session, 0, harm))
        if (rereads := rereads_after(workspace, session, harm)) != situation.rereads:
            return decide(policy, settings, replace(situation, rereads=rereads), summariser, store)
    return decision


def _reason_to_hold(workspace: Workspace, context: Context, route: Route, forced: bool, new_model: str = "") -> str:
    """Only the user forces a cut at a boundary. On the other routes a full window does, and a pause holds then too."""
    if forced and route == "boundary":
        return ""
    steps, controls = context.history.steps, load_controls()
    if controls.pause_of(session_scopes(context.history.session)):
        return "cutting is paused; `compact unpause` turns it on again"
    if refusal := controls.refusal_of(route, new_model or context.history.model):
        return f"the provider refused a cut for {refusal.model}; `compact unpause` tries again"
    if forced:
        return ""
    if context.is_just_cut:
        return "it was cut, and no call has been made since"
    undone_at = max((r.reached.get("undone", 0) for r in workspace.ledger.cuts.of(context.history.session)), default=0)
    wanted = 1 if route == "boundary" else STEPS_LEFT_ALONE_AFTER_UNDO
    if undone_at and sum(step.at > undone_at for step in steps) < wanted:
        return "its last cut was undone, so it is left alone for now"
    return ""
