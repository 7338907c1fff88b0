"""Tells the context engine how to change its messages: for a new cut, or for one that was undone.

A rewrite names a step that Hermes still has. The engine keeps its own messages from there on, since they hold things
that the database does not, and puts `front` before them.
"""

from msgspec.structs import replace

from compact.assistants.hermes.reader import StoredSession, identity, read_state
from compact.assistants.hermes.rows import Row, content_of, parsed, text_and_images
from compact.assistants.hermes.speech import SPEECH
from compact.cutting.situations import load_context
from compact.cutting.undo import without_undone_cuts
from compact.history.context import Context
from compact.history.cuts import Cut
from compact.history.providers import binds_thinking
from compact.history.steps import History, Step, ToolResult
from compact.hooks.entry import Payload
from compact.hooks.live.decision import caught_up, judge, take_back_refused
from compact.hooks.sessions import count_field
from compact.hooks.watched_changes import stamps, switched_model


def before_call(session_id: str, path: str, payload: Payload) -> Payload:
    watched = {"stamps": stamps(str(payload.get("cwd") or ""))}
    with caught_up("hermes", session_id, path, count_field(payload, "window_tokens")) as (workspace, session):
        stored = read_state(session)
        context = load_context(workspace, _with_steering(stored.history, payload.get("steered") or {}))
        new_model = switched_model(stored.history, str(payload.get("model") or ""), payload.get("last_model") or "")
        model = new_model or stored.history.model
        remaining = len(without_undone_cuts(workspace, stored.history).compactions)
        if remaining < len(stored.history.compactions):
            return {"rewrite": _restoring(stored, remaining, model), "ask_at_tokens": 0} | watched
        tokens, limit = count_field(payload, "tokens"), count_field(payload, "limit_tokens")
        # At its limit Hermes compacts in any case. Our cut takes the place of that only if it makes room.
        is_full = 0 < limit <= tokens
        verdict = judge(
            workspace,
            _with_overhead(context, tokens),
            lambda cut: "a cut would not make enough room" if is_full and cut.tokens_after >= limit else "",
            forced=is_full or bool(payload.get("forced")),
            new_model=new_model,
        )
        return verdict.answer(rewrite=verdict.cut and _cutting(stored, verdict.cut, model)) | watched


def call_failed(session_id: str, path: str, payload: Payload) -> Payload:
    with caught_up("hermes", session_id, path, 0) as (workspace, session):
        return take_back_refused(workspace, read_state(session).history, payload)


def _with_steering(history: History, results: dict[str, str]) -> History:
    """What the user types during a turn is added to a result only after Hermes has stored that result."""

    def completed(step: Step) -> Step:
        typed = SPEECH.answers((replace(c, result=ToolResult(results.get(c.id, ""))) for c in step.calls), step.at)
        known = {message.text for message in step.after}
        return replace(step, after=(*(message for message in typed if message.text not in known), *step.after))

    return replace(history, steps=tuple(map(completed, history.steps))) if results else history


def _with_overhead(context: Context, tokens: int) -> Context:
    """The database tells nothing of the size of a prompt. What Hermes counts beyond the messages is fixed."""
    overhead = max(tokens - context.tokens, 0)
    return replace(context, tokens=context.tokens + overhead, fixed_tokens=context.fixed_tokens + overhead)


def _cutting(stored: StoredSession, cut: Cut, model: str) -> Payload:
    requests = (index for index, row in enumerate(stored.opening) if _is_request(row))
    head = stored.opening[: next(requests, len(stored.opening)) + 1]
    front = [*head, {"role": "user", "content": "\n\n".join(cut.blocks)}]
    return _rewrite(stored, front, stored.history.positions[cut.first_kept_id], model)


def _restoring(stored: StoredSession, remaining: int, model: str) -> Payload:
    """The context as it was with only this many compactions, and every step made since."""
    compactions = stored.history.compactions
    front, first = (
        (stored.fronts[remaining - 1], compactions[remaining - 1].first_kept) if remaining else (stored.opening, 0)
    )
    still_whole = compactions[-1].first_kept
    return _rewrite(
        stored, [*front, *(row for rows in stored.steps[first:still_whole] for row in rows)], still_whole, model
    )


def _rewrite(stored: StoredSession, front: list[Row], first_kept: int, model: str) -> Payload:
    first, *later = (identity(rows[0]) for rows in stored.steps[first_kept:])
    kept = {"identity": first, "repeats": later.count(first), "at": stored.history.steps[first_kept].at}
    keeps_thinking = not binds_thinking(model)
    messages = [_message(row, keeps_thinking) for row in front]
    return {"front": messages, "first_kept": kept | {"keeps_thinking": keeps_thinking}}


def _is_request(row: Row) -> bool:
    text, images = text_and_images(row)
    return any(message.origin != "harness" for message in SPEECH.messages([text], images))


def _message(row: Row, keeps_thinking: bool) -> Row:
    """With its time, by which a reader knows the copy."""
    thinking = ("reasoning", "reasoning_content") if keeps_thinking else ()
    columns = ("role", "timestamp", "tool_call_id", "tool_name", "api_content", "display_kind", *thinking)
    fields = {column: row.get(column) for column in columns} | {"tool_calls": parsed(row.get("tool_calls"))}
    return {name: value for name, value in fields.items() if value} | {"content": content_of(row) or ""}
