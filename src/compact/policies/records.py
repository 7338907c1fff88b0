"""Steps written out in a block. A cut replaces a whole prefix, so this is how a policy keeps steps inside it."""

from collections.abc import Callable, Iterable

from compact.history.refs import input_text
from compact.history.situation import Situation
from compact.history.steps import Step
from compact.policies.blocks import Passage, dropped_steps, dropped_text, inline, joined, labelled
from compact.policies.outline import shown_result
from compact.policies.requests import placed_requests

Placed = tuple[int, Passage]
"""A passage, with the index of the step that it shows."""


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


def record(situation: Situation, first: int, end: int, shown: list[Placed], request_tokens: int) -> Passage:
    """The stub for `steps[first:end]`, then those of them that are shown, with the user's words in their places."""
    requests = placed_requests(situation, end, first=first, budget_tokens=request_tokens)
    in_order = (passage for _, passage in sorted([*shown, *requests], key=lambda placed: placed[0]))
    stub = dropped_steps(situation.context.history, first, end, "follow in part" if shown else "dropped")
    return joined([stub, *in_order], "\n\n")
