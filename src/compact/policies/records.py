"""Steps written out in a block. A cut replaces a whole prefix, so this is how a policy keeps steps inside it."""

from collections.abc import Callable, Iterable

from compact.history.refs import input_text
from compact.history.situation import Situation
from compact.history.steps import History, Step
from compact.policies.blocks import LAST_RESORT, Passage, dropped_steps, dropped_text, inline, joined, labelled
from compact.policies.outline import shown_result
from compact.policies.quotes import OPENING, Placed, Quote
from compact.policies.requests import SHORT_CHARS, later_requests, placed_requests
from compact.policies.skills import skills


def written_out(step: Step, number: int, result_chars: int) -> Passage:
    """What the assistant said and did, word for word. A longer result becomes a stub."""
    parts = [Passage(f"step {number}"), labelled("assistant", step.text)]
    for call in step.calls:
        parts += [labelled(f"call {inline(call.name, 80)}", input_text(call)), shown_result(step, call, result_chars)]
    parts += [dropped_text(step.id, message.text, "notice") for message in step.after if message.origin == "harness"]
    return joined(parts)


def newest_that_fit(indexes: Iterable[int], show: Callable[[int], Passage], max_chars: float) -> list[Placed]:
    placed = []
    for index in sorted(indexes, reverse=True):
        passage = show(index)
        max_chars -= len(passage.text)
        if max_chars < 0:
            break
        placed.append((index, passage))
    return placed[::-1]


def in_order(passages: Iterable[Placed]) -> Passage:
    """Those of one step stay in the order given."""
    return joined((passage for _, passage in sorted(passages, key=lambda placed: placed[0])), "\n\n")


def record(situation: Situation, first: int, end: int, shown: list[Placed], request_tokens: int) -> Passage:
    """The stub for `steps[first:end]`, then those that are shown, with the user's words and skills in their places.

    It is for the published methods, which keep no footing.
    """
    history = situation.context.history
    requests = placed_requests(situation, end, first=first, budget_tokens=request_tokens)
    in_use = [quote for quote in skills(history, later_requests(history)) if first <= max(quote.position, 0) < end]
    most_chars = SHORT_CHARS if situation.pressure >= LAST_RESORT else None
    instructions = [(quote.position, quote.shown(most_chars)) for quote in in_use]
    notices = opening_notices(history, in_use) if first == 0 else []
    stub = dropped_steps(history, first, end, "follow in part" if shown else "dropped")
    return joined([stub, in_order([*notices, *shown, *requests, *instructions])], "\n\n")


def opening_notices(history: History, shown: Iterable[Quote]) -> list[Placed]:
    """Stubs for those that are not shown. No step holds them, so no stub of steps covers them."""
    texts = {quote.text for quote in shown}
    notices = (m.text for m in history.after_first_request if m.origin == "harness" and m.text not in texts)
    return [(OPENING, dropped_text("", text, "notice")) for text in notices]
