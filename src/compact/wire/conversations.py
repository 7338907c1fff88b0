"""The conversation in a request, as steps with a hash chain through them.

The chain covers what the user, the model and the tools said. It leaves out what clients change between requests
that continue each other: cache marks, the spelling of JSON, thinking, and their own reminders.
"""

import threading
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import asdict, replace

from compact.history.speech import Speech
from compact.history.steps import Message, Step, ToolResult
from compact.wire.bodies import Item, decode_leniently
from compact.wire.dialects.base import MALFORMED, Dialect, Parsed

_REMEMBERED_BYTES = 32 * 2**20
_REMEMBERED_CONVERSATIONS = 64

_ITEM = msgspec.json.Decoder(Item)
_CANONICAL = msgspec.json.Encoder(order="sorted")


@dataclass(frozen=True)
class Conversation:
    dialect: Dialect
    speech: Speech
    items: Sequence[Raw]
    opening: tuple[Message, ...]
    steps: list[Step]
    """An id is the hash of everything up to and including what the model said in that step."""
    seals: list[str]
    """`seals[n]` is the hash of the opening and `n` whole steps: of the request that step `n` answered."""
    starts: list[int]
    standing: list[int]
    """The indices of the items after the opening that outlast a cut."""
    late_results: list[tuple[int, str]]
    is_understood: bool
    """If not, an earlier cut is still replayed, but no new one is made."""

    def start_of(self, step: int) -> int:
        return self.starts[step] if step < len(self.starts) else len(self.items)


class ConversationReader:
    """Reads only what a request adds to a recent one."""

    def __init__(self) -> None:
        self._recent: dict[str, tuple[Conversation, int]] = {}
        self._lock = threading.Lock()

    def read(self, dialect: Dialect, items: Sequence[Raw], speech: Speech) -> Conversation:
        with self._lock:
            candidates = [earlier for earlier, _ in self._recent.values() if earlier.dialect is dialect]
        matches = ((_shared_steps(earlier, items), earlier) for earlier in candidates if earlier.speech == speech)
        shared, earlier = max(matches, key=lambda match: match[0], default=(0, None))
        conversation = _read(dialect, speech, items, earlier if shared else None, shared)
        if conversation.steps and conversation.is_understood:
            self._remember(conversation)
        return conversation

    def _remember(self, conversation: Conversation) -> None:
        key = conversation.steps[0].id
        with self._lock:
            self._recent.pop(key, None)
            self._recent[key] = conversation, sum(map(len, conversation.items))
            while (
                len(self._recent) > _REMEMBERED_CONVERSATIONS
                or sum(size for _, size in self._recent.values()) > _REMEMBERED_BYTES
            ):
                del self._recent[next(iter(self._recent))]


def _shared_steps(earlier: Conversation, items: Sequence[Raw]) -> int:
    """A step is known to be whole only if the first item of the next is shared too."""
    pairs = enumerate(zip(earlier.items, items, strict=False))
    same = next((index for index, (old, new) in pairs if old != new), min(len(earlier.items), len(items)))
    return max(bisect_left(earlier.starts, same) - 1, 0)


def _read(
    dialect: Dialect, speech: Speech, items: Sequence[Raw], earlier: Conversation | None, shared: int
) -> Conversation:
    offset = earlier.starts[shared] if earlier else 0
    fresh, parsed, is_understood = _read_items(dialect, speech, items[offset:])
    if earlier:
        conversation = Conversation(
            dialect,
            speech,
            items,
            earlier.opening,
            earlier.steps[:shared],
            earlier.seals[: shared + 1],
            earlier.starts[:shared],
            [index for index in earlier.standing if index < offset],
            [late for late in earlier.late_results if late[0] < offset],
            is_understood,
        )
    else:
        opening = tuple(parsed.opening)
        seal = _hash(dialect.name, _counted(_requests(opening) or opening))
        conversation = Conversation(dialect, speech, items, opening, [], [seal], [], [], [], is_understood)
    for step in parsed.steps:
        step_id = _hash(conversation.seals[-1], step.text, [(call.id, call.name, call.input) for call in step.calls])
        conversation.steps.append(replace(step, id=step_id))
        results = _counted(call.result for call in step.calls)
        conversation.seals.append(_hash(step_id, results, _counted(_requests(step.after))))
    conversation.starts.extend(offset + start for start in parsed.starts)
    after_opening = range(parsed.starts[0] if parsed.starts else len(fresh), len(fresh))
    conversation.standing.extend(offset + index for index in after_opening if dialect.is_standing(fresh[index], speech))
    conversation.late_results.extend((offset + index, call_id) for index, call_id in parsed.late_results)
    return conversation


def _read_items(dialect: Dialect, speech: Speech, items: Sequence[Raw]) -> tuple[list[Item], Parsed, bool]:
    try:
        decoded = [_decoded(item) for item in items]
        return decoded, dialect.read(decoded, speech), not any(map(dialect.is_foreign, decoded))
    except MALFORMED:
        decoded = [_readable(dialect, item) for item in items]
        return decoded, dialect.read(decoded, speech), False


def _readable(dialect: Dialect, raw: Raw) -> Item:
    """The item, or a stand-in with its role and its JSON as text."""
    item: Item = {}
    try:
        item = _decoded(raw)
        dialect.read([{"role": "assistant", "content": ""}, item], Speech())
    except MALFORMED:
        role = "assistant" if item.get("role") == "assistant" else "system"
        return {"role": role, "content": bytes(raw).decode(errors="replace")}
    return item


def _decoded(item: Raw) -> Item:
    try:
        return _ITEM.decode(item)
    except ValueError:
        return decode_leniently(bytes(item), _ITEM)


def _requests(messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if message.origin != "harness"]


def _counted(holders: Iterable[Message | ToolResult | None]) -> list[dict[str, Any] | None]:
    """Images are only counted in the chain: clients encode them anew."""
    return [{k: v for k, v in asdict(holder).items() if k != "pictures"} if holder else None for holder in holders]


def _hash(*parts: Any) -> str:
    return sha256(_CANONICAL.encode(parts)).hexdigest()[:24]
