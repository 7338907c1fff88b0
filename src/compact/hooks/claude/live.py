"""The live route: the policy's decision as rows for the client, and the size at which to ask it again.

A cut handed out here is only ready. It is applied and consumed once the transcript shows that it was.
"""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from compact.assistants.claude.reader import read_history
from compact.assistants.claude.tree import Tree
from compact.cutting import inbox, lifecycle
from compact.cutting.announcement import announcement
from compact.cutting.controls import load_controls
from compact.cutting.pipeline import Delivery, cut_session, decide
from compact.cutting.situations import is_proxied, load_context, session_scopes, situation_of
from compact.cutting.summaries import open_summary
from compact.errors import CannotCut
from compact.history.context import Context
from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.situation import Cache
from compact.hooks.claude.questions import LEDGER_WAIT_SECONDS, Question, question_in
from compact.hooks.claude.rows import objection_to, opening_for_protocol_1, rows_of, tree_up_to
from compact.hooks.claude.summaries import order_for
from compact.hooks.entry import Payload, protocol_of
from compact.hooks.sessions import hand_off
from compact.hooks.watched_changes import stamps, switched_model
from compact.policies import policy_named
from compact.workspace import Workspace, open_workspace

_MOST_LEFT_SHARE = 0.8
"""A full window is left to the native summary if our cut would keep more of it than this."""
_LOOK_AHEAD = tuple(1.03**step for step in range(10))
_REVIEW_AT_SHARE = 0.85


def review(payload: Payload) -> Payload:
    """Runs in the background: settles cuts, updates the ledger and the status line, and says when to ask next."""
    from compact.hooks.tools import overhead_tokens
    from compact.reports.accounts import family_report
    from compact.reports.harm import update_harm
    from compact.sessions.intake import Source, catch_up

    question = question_in(payload)
    tree = tree_up_to(question.session, question.newest_row)
    watched = {"stamps": _stamps(question)}
    with open_workspace(LEDGER_WAIT_SECONDS) as workspace:
        catch_up(workspace, [Source("claude", question.session.path)])
        workspace.ledger.sessions.save("claude", [question.session])
        context, config = load_context(workspace, read_history(tree).history), workspace.config_for(question.cwd)
        if steps := context.history.steps:
            tokens = overhead_tokens(config.policy, question.notes_chars)
            workspace.ledger.sessions.note_overhead(question.session, tokens, since=steps[-1].at)
        update_harm(workspace, context.history)
        family_report(workspace, question.session)
        is_fresh = any(cut.before_step >= len(steps) - 1 for cut in context.history.compactions[-1:])
        if is_fresh and context.cut and policy_named(context.cut.policy).guidance:
            # What the agent noted for the policy goes into the wiki now.
            hand_off("claude", question.session_id, question.transcript_path, has_ended=False)
        watch = watched | _watch(workspace, context, _LOOK_AHEAD)
    return watch | {"notice": inbox.take("claude", question.session_id)} if protocol_of(payload) > 1 else watch


def decide_now(payload: Payload) -> Payload:
    question = question_in(payload)
    tree = tree_up_to(question.session, question.newest_row)
    with open_workspace(LEDGER_WAIT_SECONDS) as workspace:
        context = replace(load_context(workspace, read_history(tree).history), copies_requests=True)
        answer: Payload = {}
        new_model = switched_model(context.history, question.model, question.last_model)
        model, watched = new_model or context.history.model, {"stamps": _stamps(question)}
        delivery = Delivery(
            "live",
            lambda cut: answer.update(cut=_for_plugin(cut, question, tree, context, model, protocol_of(payload))),
            objection=lambda cut: objection_to(cut, tree, context.history),
            is_certain=False,
            summarise_later=lambda request: True,
            new_model=new_model,
        )
        summary = None
        with suppress(CannotCut):
            decision = cut_session(workspace, context, question.moment, delivery, forced=bool(question.trigger))
            if isinstance(decision, Cut):
                return answer
            summary = order_for(workspace, decision) if isinstance(decision, SummaryRequest) else None
        return {"summary": summary, "watch": watched | _watch(workspace, context, _LOOK_AHEAD[1:])}


def abandoned(payload: Payload) -> Payload:
    question = question_in(payload)
    with open_workspace(LEDGER_WAIT_SECONDS) as workspace:
        lifecycle.abandon(workspace.ledger, question.cut_id, question.why)
    return {}


def _stamps(question: Question) -> dict[str, float]:
    """The inbox counts as changed for as long as it holds anything."""
    return stamps(question.cwd) | {str(inbox.inbox_file("claude", question.session_id)): 0}


def _for_plugin(cut: Cut, question: Question, tree: Tree, context: Context, model: str, protocol: int) -> Payload:
    if question.trigger == "auto" and cut.tokens_after > _MOST_LEFT_SHARE * cut.tokens_before:
        raise CannotCut("It would not have made enough room, so the native compaction ran.")
    rows = rows_of(cut, tree, context.history, model)
    sizes = {"tokens_before": cut.tokens_before, "tokens_after": cut.tokens_after}
    answer = {
        "id": cut.id,
        "notice": announcement(cut, context.history),
        "newest_row": question.newest_row,
        **sizes,
        **msgspec.structs.asdict(rows),
    }
    return answer | opening_for_protocol_1(cut, tree, context.history) if protocol == 1 else answer


def _watch(workspace: Workspace, context: Context, growths: tuple[float, ...]) -> Payload:
    """Tries the policy on this context as if it had grown, so that the agent waits only where a cut is likely.

    If none is in sight, the plugin is to look again in the background shortly before the end of what was tried.
    """
    config = workspace.config_for(context.history.session.cwd)
    policy, settings = config.chosen()
    situation = situation_of(workspace, config, context, "mid_turn")
    is_paused = load_controls().pause_of(session_scopes(context.history.session))
    threshold = None if is_paused or is_proxied(workspace, context.history) else policy.threshold(situation, settings)
    watch = {"has_cut": bool(context.history.compactions), "cold_tokens": threshold, "warm_tokens": None}
    if threshold is None or not context.history.steps:
        return watch | {"warm_tokens": threshold, "review_tokens": None}
    pending = open_summary(workspace, context, policy.name)
    situation = replace(situation, cache=Cache(situation.cache.ttl_seconds), summary=pending)
    horizon = max(threshold, round(context.tokens * _LOOK_AHEAD[-1]))
    for tokens in sorted({max(threshold, round(context.tokens * growth)) for growth in growths}):
        grown = replace(situation, context=replace(context, tokens=tokens))
        if not isinstance(decide(policy, settings, grown), NoCut):
            return watch | {"warm_tokens": tokens, "review_tokens": None}
    return watch | {"warm_tokens": horizon, "review_tokens": round(horizon * _REVIEW_AT_SHARE)}
