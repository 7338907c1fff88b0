"""Anthropic Messages."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from compact.history.pictures import anthropic_part
from compact.history.providers import THINKING_BLOCKS
from compact.history.speech import Speech
from compact.history.steps import Message, Step, ToolCall, ToolResult
from compact.wire.anthropic_usage import ApiUsage
from compact.wire.bodies import Body, Item
from compact.wire.dialects.base import (
    MALFORMED,
    Answer,
    Dialect,
    Parsed,
    assistant_starts,
    messages_in,
    parts_of,
    runs_of,
    text_and_attachments,
)
from compact.wire.dialects.breakpoints import with_cache_control
from compact.wire.dialects.client_state import lasting_parts


class Anthropic(Dialect):
    name = "anthropic"

    def read(self, items: Sequence[Item], speech: Speech) -> Parsed:
        starts = assistant_starts(items)
        opening, *runs = runs_of(items, starts)
        return Parsed(tuple(_messages(opening, speech)), [_step(run, speech) for run in runs], starts)

    def is_foreign(self, item: Item) -> bool:
        return item["role"] not in ("user", "assistant", "system") or "tool_calls" in item

    def without_thinking(self, item: Item) -> Item | None:
        parts = parts_of(item)
        kept = [part for part in parts if part["type"] not in THINKING_BLOCKS]
        if len(kept) == len(parts):
            return item
        return item | {"content": kept} if kept else None

    def block_items(self, blocks: Sequence[str]) -> list[Item]:
        return [{"role": "user", "content": [{"type": "text", "text": block} for block in blocks]}]

    def pictures_item(self, urls: Sequence[str]) -> Item:
        return {"role": "user", "content": list(map(anthropic_part, urls))}

    def is_standing(self, item: Item, speech: Speech) -> bool:
        with suppress(*MALFORMED):
            return super().is_standing(item, speech) or bool(self.lasting_parts(item, speech))
        return False

    def lasting_parts(self, item: Item, speech: Speech) -> list[Item] | None:
        return lasting_parts(item, speech) if item.get("role") == "user" else None

    def blocks_position(self, opening: Sequence[Item]) -> int:
        """A system message must follow a user's turn and precede the assistant's."""
        return max((index + 1 for index, item in enumerate(opening) if item["role"] == "user"), default=0)

    def with_breakpoint(self, body: Body, index: int) -> Body:
        return with_cache_control(body, index)

    def answer(self, events: Iterable[dict[str, Any]]) -> Answer:
        message: dict[str, Any] = {}
        counters: dict[str, Any] = {}
        parts: list[Item] = []
        for event in events:
            if event.get("type") in ("message", "message_start"):
                event = message = event.get("message", event)
                parts += parts_of(message)
            # Later counts are running totals, and null where they have nothing to add.
            counters |= {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            parts.append(event.get("content_block") or event.get("delta") or {})
        used = msgspec.convert(counters, ApiUsage)
        return Answer(
            message.get("id") or "",
            message.get("model") or "",
            used.usage(),
            "".join(part.get("text") or "" for part in parts),
            next((part["id"] for part in parts if part.get("type", "").endswith("tool_use")), ""),
            used.terms(),
            used.beside,
        )


def _step(run: Sequence[Item], speech: Speech) -> Step:
    said = [part for item in run if item["role"] == "assistant" for part in parts_of(item)]
    # The provider's own tools have their results in the assistant's message.
    results = {part["tool_use_id"]: part for item in run for part in parts_of(item) if "tool_use_id" in part}
    calls = tuple(_call(part, results.pop(part["id"], None)) for part in said if part["type"].endswith("tool_use"))
    return Step(
        id="",
        text="\n".join(filter(None, map(_spoken, said))),
        thinking="\n".join(part["thinking"] for part in said if part.get("thinking")),
        calls=calls,
        after=(*speech.answers(calls), *_messages(run, speech)),
        joined=bool(results),
    )


def _spoken(part: Item) -> str | None:
    return part.get("content" if part["type"] == "compaction" else "text")


def _call(use: Item, result: Item | None) -> ToolCall:
    arguments = use.get("input")
    named = arguments if isinstance(arguments, dict) else {"input": arguments}
    return ToolCall(use["id"], use["name"], named, _result(result) if result else None)


def _result(result: Item) -> ToolResult:
    if result["type"] in ("tool_result", "mcp_tool_result"):
        text, attachments = text_and_attachments(result)
    else:
        text, attachments = json.dumps(result.get("content"), ensure_ascii=False, sort_keys=True), ()
    return ToolResult(text, bool(result.get("is_error")), len(attachments), pictures=attachments)


def _messages(run: Sequence[Item], speech: Speech) -> Iterator[Message]:
    return (message for item in run if item["role"] != "assistant" for message in messages_in(item, speech))
