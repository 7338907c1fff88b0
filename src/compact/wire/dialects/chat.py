"""OpenAI Chat Completions, which most servers of open models speak too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from compact.history.sessions import terms_of
from compact.history.speech import Speech
from compact.history.steps import Message, Step, ToolCall, ToolResult
from compact.history.usage import Seconds, Usage
from compact.wire.bodies import Body, Item
from compact.wire.dialects.base import (
    MALFORMED,
    Answer,
    Dialect,
    Parsed,
    assistant_starts,
    messages_in,
    openai_usage,
    parts_of,
    runs_of,
    text_and_attachments,
)
from compact.wire.dialects.breakpoints import with_prompt_cache_breakpoint

_RESULT_ROLES = ("tool", "function")
_SIGNED_THINKING = ("thinking_blocks", "reasoning_details")
"""Where gateways relay Claude's thinking, which is bound to its prefix."""


class Chat(Dialect):
    name = "chat"

    def read(self, items: Sequence[Item], speech: Speech) -> Parsed:
        starts = assistant_starts(items)
        opening, *runs = runs_of(items, starts)
        return Parsed(tuple(_messages(opening, speech)), [_step(run, speech) for run in runs], starts)

    def is_foreign(self, item: Item) -> bool:
        return any(part["type"] in ("tool_use", "tool_result") for part in parts_of(item))

    def without_thinking(self, item: Item) -> Item | None:
        """Only Claude's. `reasoning_content` is bound to nothing, and DeepSeek wants it with every answer."""
        dropped = [key for key in _SIGNED_THINKING if any(map(_is_claudes, item.get(key) or ()))]
        return {key: value for key, value in item.items() if key not in dropped}

    def block_items(self, blocks: Sequence[str]) -> list[Item]:
        return [{"role": "user", "content": block} for block in blocks]

    def pictures_item(self, urls: Sequence[str]) -> Item:
        return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}} for url in urls]}

    def with_breakpoint(self, body: Body, index: int) -> Body:
        return with_prompt_cache_breakpoint(body, index)

    def answer(self, events: Iterable[dict[str, Any]]) -> Answer:
        head: dict[str, Any] = {}
        pieces: list[Item] = []
        for event in events:
            head |= {key: event[key] for key in ("id", "model", "usage", "service_tier", "timings") if event.get(key)}
            choices = (choice for choice in event.get("choices") or () if not choice.get("index"))
            pieces += (choice.get("delta") or choice.get("message") or {} for choice in choices)
        usage, seconds = _timed(head.get("timings"))
        return Answer(
            head.get("id", ""),
            head.get("model", ""),
            usage or openai_usage(head.get("usage"), "prompt_tokens", "completion_tokens"),
            "".join(text_and_attachments(piece)[0] for piece in pieces),
            next((call.get("id") or "" for piece in pieces for call in piece.get("tool_calls") or ()), ""),
            terms_of(head.get("service_tier")),
            seconds=seconds,
        )


def _timed(timings: Any) -> tuple[Usage, Seconds] | tuple[None, None]:
    """llama.cpp's own counts. A stream has them even if the client asked for no usage."""
    try:
        usage = Usage(*(int(timings[key]) for key in ("prompt_n", "predicted_n", "cache_n")))
        return usage, Seconds(timings["prompt_ms"] / 1000, timings["predicted_ms"] / 1000)
    except MALFORMED:
        return None, None


def _is_claudes(thought: Item) -> bool:
    return str(thought.get("format", "anthropic")).startswith("anthropic")


def _step(run: Sequence[Item], speech: Speech) -> Step:
    said = [item for item in run if item["role"] == "assistant"]
    results = {item.get("tool_call_id"): item for item in run if item["role"] in _RESULT_ROLES}
    requested = [call for item in said for call in item.get("tool_calls") or ()]
    requested += [{"function": item["function_call"]} for item in said if item.get("function_call")]
    calls = tuple(_call(call, results.pop(call.get("id"), None)) for call in requested)
    thoughts = (item.get("reasoning_content") or item.get("reasoning") for item in said)
    strays = (message for stray in results.values() for message in messages_in(stray, speech))
    return Step(
        id="",
        text="\n".join(text for item in said if (text := text_and_attachments(item)[0] or item.get("refusal"))),
        thinking="\n".join(thought for thought in thoughts if isinstance(thought, str)),
        calls=calls,
        after=(*speech.answers(calls), *strays, *_messages(run, speech)),
        joined=bool(results),
    )


def _call(call: Item, result: Item | None) -> ToolCall:
    function = call.get("function") or call["custom"]
    text, attachments = text_and_attachments(result or {})
    outcome = ToolResult(text, images=len(attachments), pictures=attachments) if result else None
    arguments = _arguments(function.get("arguments", function.get("input")))
    return ToolCall(call.get("id") or "", function["name"], arguments, outcome)


def _arguments(given: Any) -> dict[str, Any]:
    try:
        value = msgspec.json.decode(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        value = given
    return value if isinstance(value, dict) else {"input": given}


def _messages(run: Sequence[Item], speech: Speech) -> Iterator[Message]:
    spoken = (item for item in run if item["role"] not in ("assistant", *_RESULT_ROLES))
    return (message for item in spoken for message in messages_in(item, speech))
