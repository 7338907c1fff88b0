"""What the proxy needs to know about one wire format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from compact.history.steps import Message, Step
from compact.history.usage import Usage
from compact.wire.bodies import Body, Item

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""What reading an item of an unexpected shape raises."""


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


class Dialect(ABC):
    name: str
    items_key = "messages"
    fails_in_stream = False
    """Whether an overflow can be reported in an event, after status 200."""
    standing_chars: int | None = 16_000
    """How much text of standing items a cut carries over, newest first. Some clients add a reminder to every step."""

    @abstractmethod
    def read(self, items: Sequence[Item]) -> Parsed:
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
    def with_breakpoint(self, body: Body, index: int) -> Body:
        """Has the provider cache the prompt up to the end of that item."""

    @abstractmethod
    def answer(self, events: Iterable[dict[str, Any]]) -> Answer:
        """From the events of a stream, or from one whole response."""

    def is_standing(self, item: Item) -> bool:
        """Whether it instructs or equips the model from here on, and so outlasts the step that it came with."""
        return item.get("role") in ("system", "developer")

    def blocks_position(self, opening: Sequence[Item]) -> int:
        return len(opening)

    def is_aside(self, body: Body, steps: Sequence[Step]) -> bool:
        """For a coding assistant, whose turns all offer tools."""
        return not steps and not body.offers('"name"')

    def can_cut(self, body: Body) -> bool:
        return True


def openai_usage(counters: dict[str, Any] | None, prompt: str, output: str) -> Usage:
    """OpenAI's prompt count includes the cache. Its two APIs name the counts differently."""
    counters = counters or {}
    details = counters.get(f"{prompt}_details") or {}
    read, written = int(details.get("cached_tokens") or 0), int(details.get("cache_write_tokens") or 0)
    return Usage(max(int(counters.get(prompt) or 0) - read - written, 0), int(counters.get(output) or 0), read, written)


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
