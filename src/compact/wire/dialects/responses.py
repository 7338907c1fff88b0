"""OpenAI Responses."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from compact.history.sessions import terms_of
from compact.history.speech import Speech
from compact.history.steps import Message, Step
from compact.wire import response_items as responses
from compact.wire.bodies import Body, Item
from compact.wire.dialects.base import Answer, Dialect, Parsed, openai_usage, runs_of
from compact.wire.dialects.breakpoints import with_prompt_cache_breakpoint


class Responses(Dialect):
    name = "responses"
    items_key = "input"
    fails_in_stream = True
    standing_chars = None

    def read(self, items: Sequence[Item], speech: Speech) -> Parsed:
        starts = responses.step_starts(items)
        opening, *runs = runs_of(items, starts)
        steps: list[Step] = []
        late_results: list[tuple[int, str]] = []
        for start, run in zip(starts, runs, strict=True):
            (step,) = responses.steps_of(run, [0], [""], speech)
            late = _late_results(run, step)
            late_results += ((start + index, run[index]["call_id"]) for index in late)
            notes = (Message("harness", json.dumps(run[index].get("output"), ensure_ascii=False)) for index in late)
            steps.append(replace(step, after=(*speech.answers(step.calls), *step.after, *notes)))
        said = [message for item in opening for message in responses.messages_of(item, speech)]
        return Parsed(said, steps, starts, late_results)

    def is_foreign(self, item: Item) -> bool:
        """Also a reference to an item that the provider holds, which may be a call or its result."""
        return item.get("role") == "tool" or "tool_calls" in item or item.get("type") == "item_reference"

    def without_thinking(self, item: Item) -> Item | None:
        return responses.without_thinking(item)

    def is_standing(self, item: Item, speech: Speech) -> bool:
        return "call_id" not in item and responses.outlasts_cuts(item, speech)

    def block_items(self, blocks: Sequence[str]) -> list[Item]:
        return [responses.block_item(block) for block in blocks]

    def pictures_item(self, urls: Sequence[str]) -> Item:
        return responses.pictures_item(urls)

    def with_breakpoint(self, body: Body, index: int) -> Body:
        return with_prompt_cache_breakpoint(body, index)

    def can_cut(self, body: Body) -> bool:
        """With these fields the provider holds the history, and the request only adds to it."""
        return not (body.get("previous_response_id") or body.get("conversation"))

    def answer(self, events: Iterable[dict[str, Any]]) -> Answer:
        response: dict[str, Any] = {}
        finished: list[Item] = []
        for event in events:
            if event.get("type") == "response.output_item.done":
                finished.append(event["item"])
            response = event.get("response") or (response if "type" in event else event)
        (step,) = responses.steps_of(finished or response.get("output") or [], [0], [""], Speech())
        return Answer(
            response.get("id") or "",
            response.get("model") or "",
            openai_usage(response.get("usage"), "input_tokens", "output_tokens"),
            step.text,
            step.calls[0].id if step.calls else "",
            terms_of(response.get("service_tier")),
        )


def _late_results(run: Sequence[Item], step: Step) -> list[int]:
    own = {None, *(call.id for call in step.calls)}
    results = (index for index, item in enumerate(run) if responses.kind_of(item).endswith("_output"))
    return [index for index in results if run[index].get("call_id") not in own]
