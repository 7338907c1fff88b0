"""The user's words. They are rebuilt from the whole history at each cut, so they outlast any number of compactions."""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from compact.history.cuts import USER_TAG
from compact.history.refs import text_stub
from compact.history.situation import Situation
from compact.history.steps import CommandText, History, Message
from compact.policies.blocks import LAST_RESORT, Passage, clipped, dropped_steps, dropped_text, joined, labelled
from compact.policies.prose import bulk_spans, states_rule

REQUEST_BUDGET_TOKENS = 10_000
OPENING = -1
"""The position of messages that came before the first step."""

_STUB_CHARS = 80
_SHORT_CHARS = 400
_STUBS_IN_A_ROW = 3
_REMARK_CHARS = 200
_COMMAND_CHARS = 10_000
_REPLIES_TO_A_COMMAND = 2
_ASKS = re.compile("[?？]")


class _Request(Struct, frozen=True):
    position: int
    """Index of the step that it follows."""
    step_id: str
    message: Message


def user_requests(
    situation: Situation, end: int, *, first: int = 0, budget_tokens: int = REQUEST_BUDGET_TOKENS
) -> Passage:
    """What the user wrote after each of `steps[first:end]` and, if `first` is 0, after the first request."""
    return joined(passage for _, passage in placed_requests(situation, end, first=first, budget_tokens=budget_tokens))


def placed_requests(
    situation: Situation, end: int, *, first: int = 0, budget_tokens: int = REQUEST_BUDGET_TOKENS
) -> list[tuple[int, Passage]]:
    """The same, one by one, each with the index of the step that it follows.

    The newest request and all that state a rule are kept even past the budget.
    """
    history = situation.context.history
    everything = list(_later_requests(history))
    newest = everything[-1] if everything else None
    requests = [request for request in everything if first <= max(request.position, 0) < end]
    last_resort = situation.pressure >= LAST_RESORT
    shown = [_shown(request, whole=request is newest and not last_resort) for request in requests]
    budget_chars = 0 if last_resort else budget_tokens * situation.context.chars_per_token
    dropped = _past_budget(requests, [len(passage.text) for passage in shown], newest, budget_chars)

    placed = [(OPENING, stub) for stub in _opening_notices(history)] if first == 0 else []
    for is_dropped, indexes in groupby(range(len(requests)), key=dropped.__contains__):
        if is_dropped:
            placed += _stubs(history, [requests[index] for index in indexes])
        else:
            placed += [(requests[index].position, shown[index]) for index in indexes]
    commands = (command for command in _commands(history, everything) if first <= max(command.position, 0) < end)
    placed += [(command.position, _command(command, last_resort)) for command in commands]
    return sorted(placed, key=lambda passage: passage[0])


def command_chars(history: History, end: int) -> int:
    """How much text of slash commands a block for `steps[:end]` shows."""
    commands = _commands(history, list(_later_requests(history)))
    return sum(min(len(command.message.text), _COMMAND_CHARS) for command in commands if command.position < end)


def _past_budget(requests: list[_Request], sizes: list[int], newest: _Request | None, budget_chars: float) -> set[int]:
    """A short statement may be a rule that we did not spot, so those have a budget that nothing else uses up."""
    texts = [request.message.text for request in requests]
    last_said = {text: index for index, text in enumerate(texts)}
    remarks = {index for text, index in last_said.items() if len(text) <= _REMARK_CHARS and not _ASKS.search(text)}
    dropped = set()
    for group in (remarks, set(range(len(requests))) - remarks):
        excess_chars = sum(sizes[index] for index in group) - budget_chars
        # The oldest go first, but a short one lasts longer, since it frees little.
        for index in sorted(group, key=lambda i: ((i - len(requests)) * min(sizes[i], _SHORT_CHARS) ** 2, i)):
            if excess_chars > 0 and requests[index] is not newest and not _may_state_rule(texts[index]):
                dropped.add(index)
                excess_chars -= sizes[index]
    return dropped


def _after_first_request(history: History) -> tuple[Message, ...]:
    first = next((i for i, message in enumerate(history.opening) if message.origin != "harness"), len(history.opening))
    return history.opening[first + 1 :]


def _later_requests(history: History) -> Iterator[_Request]:
    yield from (_Request(OPENING, "", m) for m in _after_first_request(history) if m.origin != "harness")
    for index, step in enumerate(history.steps):
        for message in step.after:
            if message.origin != "harness":
                yield _Request(index, step.id, message)


def _opening_notices(history: History) -> Iterator[Passage]:
    """No step holds these, so no run stub covers them."""
    notices = (m for m in _after_first_request(history) if m.origin == "harness" and not isinstance(m, CommandText))
    return (dropped_text("", message.text, "notice") for message in notices)


def _commands(history: History, requests: list[_Request]) -> list[_Request]:
    """What the slash command of the first request stands for, and a later one until the user has moved on."""
    opening = [_Request(OPENING, "", m) for m in _after_first_request(history) if isinstance(m, CommandText)]
    later = [
        _Request(request.position, request.step_id, message)
        for request in requests[-1 - _REPLIES_TO_A_COMMAND :]
        if request.position != OPENING
        for message in history.steps[request.position].after
        if isinstance(message, CommandText)
    ]
    return list({command.message.text: command for command in (*opening, *later[-1:])}.values())


def _command(command: _Request, is_last_resort: bool) -> Passage:
    text, max_chars = command.message.text, _SHORT_CHARS if is_last_resort else _COMMAND_CHARS
    rest = dropped_text(command.step_id, text, "whole text") if len(text) > max_chars else Passage("")
    which = "first request" if command.position == OPENING else "request above"
    label = f"The command in the user's {which} stands for these instructions, which came from a file"
    return joined([labelled(label, clipped(text, max_chars)), rest])


def _may_state_rule(text: str) -> bool:
    edges = [0, *(edge for span in bulk_spans(text) for edge in span), len(text)]
    return any(states_rule(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True))


def _shown(request: _Request, *, whole: bool) -> Passage:
    message = request.message
    text, spans = message.text, () if whole else bulk_spans(message.text)
    stub = text_stub(request.step_id, text)
    stubs = (stub,) if spans else ()
    for start, end in reversed(spans):
        text = f"{text[:start]}[pasted text dropped: {end - start:,} characters, ref {stub.ref}]\n{text[end:]}"
    if message.origin == "agent":
        return Passage(labelled(f"Another agent wrote, after step {request.position + 1}", text).text, stubs)
    images = f"\n[images dropped: {message.images}]" if message.images else ""
    return Passage(f"<{USER_TAG}>\n{text}\n</{USER_TAG}>{images}", stubs)


def _stubs(history: History, requests: list[_Request]) -> list[tuple[int, Passage]]:
    """For requests in a row. Many share one stub, or the stubs alone would outgrow the budget."""
    first, last = requests[0].position, requests[-1].position
    if len(requests) > _STUBS_IN_A_ROW and first != OPENING:
        return [(last, dropped_steps(history, first, last + 1, f"dropped, with {len(requests)} requests"))]
    return [
        (
            request.position,
            dropped_text(request.step_id, request.message.text, "request")
            if len(request.message.text) > _STUB_CHARS
            else _shown(request, whole=True),
        )
        for request in requests
    ]
