"""What the proxy needs to know about one wire format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec import Raw, Struct

from compact.history.pictures import url_of
from compact.history.sessions import Call, Terms
from compact.history.speech import Speech
from compact.history.steps import Message, Step
from compact.history.usage import Seconds, Usage
from compact.wire.bodies import Body, Item, decode, encode

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""What reading an item of an unexpected shape raises."""

_ATTACHMENTS = ("image", "image_url", "document", "file", "input_audio")


class Parsed(Struct, frozen=True):
    opening: Sequence[Message]
    steps: Sequence[Step]
    """Their ids are replaced afterwards."""
    starts: Sequence[int]
    """The index of each step's first item."""
    late_results: Sequence[tuple[int, str]] = ()
    """The index and call id of each result that answers an earlier step than its own."""


class Answer(Struct, frozen=True):
    """What a response says about its call. A stream that broke off says less."""

    id: str = ""
    model: str = ""
    usage: Usage = Usage()
    text: str = ""
    call_id: str = ""
    """Of its first tool call."""
    terms: Terms | None = None
    calls_beside: Callable[[Call], Iterable[Call]] = lambda call: ()
    """The other inferences that the request was billed for, such as an advisor's."""
    seconds: Seconds | None = None


class Dialect(ABC):
    name: str
    items_key = "messages"
    fails_in_stream = False
    """Whether an overflow can be reported in an event, after status 200."""
    standing_chars: int | None = 16_000
    """How much text of standing items a cut carries over, newest first. Some clients add a reminder to every step."""

    @abstractmethod
    def read(self, items: Sequence[Item], speech: Speech) -> Parsed:
        """Each step is read from its own items alone, so that a list may begin at any step."""

    @abstractmethod
    def is_foreign(self, item: Item) -> bool:
        """Whether it holds tool traffic in another API's shape, which `read` would overlook and a cut would lose."""

    @abstractmethod
    def without_thinking(self, item: Item) -> Item | None:
        """None if nothing of it can stay."""

    @abstractmethod
    def block_items(self, blocks: Sequence[str]) -> list[Item]:
        """What carries the blocks of a cut. More blocks must only add to it."""

    @abstractmethod
    def pictures_item(self, urls: Sequence[str]) -> Item: ...

    @abstractmethod
    def with_breakpoint(self, body: Body, index: int) -> Body:
        """Has the provider cache the prompt up to the end of that item."""

    @abstractmethod
    def answer(self, events: Iterable[dict[str, Any]]) -> Answer:
        """From the events of a stream, or from one whole response."""

    def is_standing(self, item: Item, speech: Speech) -> bool:
        """Whether it instructs or equips the model from here on, and so outlasts the step that it came with."""
        return item.get("role") in ("system", "developer")

    def lasting_parts(self, item: Item, speech: Speech) -> list[Item] | None:
        """What outlasts a cut of a standing item, unless all of it does."""
        return None

    def blocks_position(self, opening: Sequence[Item]) -> int:
        return len(opening)

    def with_follow_up(self, items: Sequence[Raw], text: str, must_alternate: bool) -> list[Raw]:
        """With one more message in the user's role, and every byte before it as it was."""
        # Anthropic takes a system message only before the assistant's.
        needs_turn = must_alternate or decode(items[-1]).get("role") == "system"
        between = [{"role": "assistant", "content": "One moment."}] if needs_turn else []
        return [*items, *map(encode, [*between, *self.block_items([text])])]

    def can_cut(self, body: Body) -> bool:
        return True


def openai_usage(counters: dict[str, Any] | None, prompt: str, output: str) -> Usage:
    """OpenAI's prompt count includes the cache. Its two APIs name the counts differently."""
    counters = counters or {}
    details = counters.get(f"{prompt}_details") or {}
    # DeepSeek, Moonshot and LiteLLM have names of their own.
    read = int(
        details.get("cached_tokens") or counters.get("prompt_cache_hit_tokens") or counters.get("cached_tokens") or 0
    )
    written = int(details.get("cache_write_tokens") or counters.get("cache_creation_input_tokens") or 0)
    sent = int(counters.get(prompt) or 0)
    # xAI and Gemini count reasoning in the total alone.
    made = max(int(counters.get(output) or 0), int(counters.get("total_tokens") or 0) - sent if sent else 0)
    return Usage(max(sent - read - written, 0), made, read, written)


def parts_of(item: Item) -> list[Item]:
    """Its content as a list of blocks."""
    content = item.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def runs_of(items: Sequence[Item], starts: Sequence[int]) -> Iterator[Sequence[Item]]:
    """The items of the opening, then those of each step."""
    return (items[first:end] for first, end in zip([0, *starts], [*starts, len(items)], strict=True))


def assistant_starts(messages: Sequence[Item]) -> list[int]:
    """Neighbouring messages of the assistant are one turn."""
    roles = [None, *(message["role"] for message in messages)]
    return [index for index, role in enumerate(roles[1:]) if role == "assistant" != roles[index]]


def text_and_attachments(item: Item) -> tuple[str, tuple[str, ...]]:
    if isinstance(content := item.get("content"), str):
        return content, ()
    parts = parts_of(item)
    return "\n".join(_texts(parts)), tuple(url_of(part) for part in parts if part["type"] in _ATTACHMENTS)


def messages_in(item: Item, speech: Speech) -> list[Message]:
    """Of a message in Messages or Chat Completions that is not the model's. Tool results are left out."""
    text, attachments = text_and_attachments(item)
    if item["role"] != "user":
        return [Message("harness", text)] if text else []
    parts = parts_of(item)
    attached = [Message("harness", text) for text in _texts([part for part in parts if part["type"] != "text"])]
    return attached + speech.messages((part["text"] for part in parts if part["type"] == "text"), attachments)


def _texts(parts: list[Item]) -> Iterator[str]:
    for part in parts:
        if part["type"] == "text":
            yield part["text"]
        elif part["type"] == "document" and part["source"]["type"] == "text":
            yield part["source"]["data"]
        elif part["type"] == "search_result":
            yield json.dumps({key: part.get(key) for key in ("source", "title", "content")}, ensure_ascii=False)
