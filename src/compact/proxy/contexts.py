"""What a policy is told about a conversation, from its request and from the answers that went before."""

from collections.abc import Mapping

from msgspec.structs import replace

from compact.assistants.proxied import Exchange, answered
from compact.history.context import Context
from compact.history.cuts import Cut
from compact.history.sessions import Session
from compact.history.steps import History, Message
from compact.history.tokens import IMAGE_TOKENS, calibrate, estimated_tokens, step_tokens, text_tokens
from compact.wire.bodies import Body
from compact.wire.conversations import Conversation


def context_in(
    body: Body, conversation: Conversation, session: Session, cut: Cut | None, exchanges: Mapping[str, Exchange]
) -> Context:
    """`exchanges` are by the seal of their request. The conversation has a step."""
    steps, seals = conversation.steps, conversation.seals
    for index, step in enumerate(steps):
        # In place, so that the next request finds it done.
        if not step.at and (exchange := exchanges.get(seals[index])):
            steps[index] = answered(step, exchange)
    newest = replace(steps[-1], model=str(body.get("model") or steps[-1].model))
    history = History(session, _through_first_request(conversation.opening), (*steps[:-1], newest))
    ratio = calibrate(history.steps)
    fixed = steps[0].usage.prompt_tokens if steps[0].usage else _fixed_tokens(body, conversation, ratio)
    context = Context(history, 0, fixed, history.positions[cut.first_kept_id] if cut else 0, cut, "", ratio)
    if cut:
        first_call = history.positions[cut.newest_id] + 1
        if (first := exchanges.get(seals[first_call])) and first.cut_id == cut.id and first.is_measured:
            context = replace(context, fixed_tokens=fixed + _unexplained_tokens(context, cut, first_call, first))
    last = exchanges.get(seals[-2])
    if newest.usage and last and last.cut_id == (cut.id if cut else ""):
        tokens = newest.usage.prompt_tokens + estimated_tokens(newest, ratio)
    else:
        tokens = context.tokens_after(cut.blocks if cut else (), context.first_whole)
    return replace(context, tokens=tokens, fixed_tokens=min(context.fixed_tokens, tokens))


def _unexplained_tokens(context: Context, cut: Cut, first_call: int, first: Exchange) -> int:
    """By how much the first call after the cut exceeded the estimate. Another cut would not remove that either."""
    steps, ratio = context.history.steps, context.chars_per_token
    kept = range(context.first_whole, first_call)
    tail = sum(min(estimated_tokens(steps[index], ratio), step_tokens(steps, index, ratio)) for index in kept)
    return max(first.call.usage.prompt_tokens - context.tokens_after(cut.blocks, len(steps)) - tail, 0)


def _through_first_request(opening: tuple[Message, ...]) -> tuple[Message, ...]:
    """The whole opening is always sent, so a policy must not repeat the requests that follow the first."""
    return next((opening[: index + 1] for index, said in enumerate(opening) if said.origin != "harness"), opening)


def _fixed_tokens(body: Body, conversation: Conversation, chars_per_token: float) -> int:
    fields = sum(len(body.fields.get(key, b"")) for key in ("system", "instructions", "tools"))
    opening = sum(text_tokens(said.text, chars_per_token) + IMAGE_TOKENS * said.images for said in conversation.opening)
    return round(fields / chars_per_token) + opening
