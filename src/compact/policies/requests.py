"""The user's words. They are rebuilt from the whole history at each cut, so they outlast any number of compactions."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from compact.history.cuts import USER_TAG
from compact.history.refs import text_stub
from compact.history.situation import Situation
from compact.history.steps import History, Message
from compact.policies.blocks import LAST_RESORT, Passage, dropped_steps, dropped_text, joined, labelled
from compact.policies.prose import bulk_spans, states_rule

REQUEST_BUDGET_TOKENS = 10_000
OPENING = -1
"""The position of messages that came before the first step."""

_STUB_CHARS = 80
_SHORT_CHARS = 400
_STUBS_IN_A_ROW = 3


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
    return placed


def _past_budget(requests: list[_Request], sizes: list[int], newest: _Request | None, budget_chars: float) -> set[int]:
    """The oldest go first, but a short one lasts longer: it frees little, and may be a rule that we did not spot."""
    dropped, excess_chars = set(), sum(sizes) - budget_chars
    for index in sorted(
        range(len(requests)), key=lambda index: (index - len(requests)) * min(sizes[index], _SHORT_CHARS) ** 2
    ):
        if excess_chars > 0 and requests[index] is not newest and not _may_state_rule(requests[index].message.text):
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
    return (dropped_text("", m.text, "notice") for m in _after_first_request(history) if m.origin == "harness")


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
