"""What outlasts the steps that a cut drops: instructions, tools and state that a client tells only once."""

from collections.abc import Iterator, Sequence

from msgspec import Raw

from compact.wire.bodies import Item, decode, encode
from compact.wire.conversations import Conversation
from compact.wire.dialects.base import parts_of

_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")


def with_standing(start: Sequence[Raw], conversation: Conversation, first_kept: int, *, keeps_state: bool) -> list[Raw]:
    """`start`, then what outlasts the steps before `first_kept`, in its order."""
    items = list(start)
    for index, parts in reversed(list(_newest_first(conversation, first_kept, keeps_state))):
        if parts is None:
            items.append(conversation.items[index])
            continue
        message, end = encode({"role": "user", "content": parts}), len(items)
        if calls := _calls_answered(conversation, index, parts):
            items += [encode({"role": "assistant", "content": calls}), message]
            continue
        # A system message must not stand before a user's.
        while end and decode(items[end - 1])["role"] == "system":
            end -= 1
        items.insert(end, message)
    return items


def _newest_first(
    conversation: Conversation, first_kept: int, keeps_state: bool
) -> Iterator[tuple[int, list[Item] | None]]:
    """Each item that stays, with its parts unless it stays whole.

    A thing is kept once, where it was last said, so that a setting that was changed back ends up right.
    """
    dialect, end = conversation.dialect, conversation.start_of(first_kept)
    room_chars, said = dialect.standing_chars, set[bytes]()

    def is_new(content: object) -> bool:
        wording, count = bytes(encode({"said": content})), len(said)
        said.add(wording)
        return len(said) > count

    for index in (index for index in reversed(conversation.standing) if index < end):
        item = decode(conversation.items[index])
        if (lasting := dialect.lasting_parts(item, conversation.speech)) is not None:
            if keeps_state and (fresh := [part for part in lasting if is_new(part.get("content", part))]):
                yield index, fresh
            continue
        parts = [{key: part[key] for key in sorted(part) if key not in _CACHE_MARKS} for part in parts_of(item)]
        if not is_new(item | {"id": None, "content": parts}):
            continue
        if room_chars is not None and _is_only_text(item) and not (keeps_state and _tells_state(conversation, parts)):
            room_chars -= sum(len(part["text"]) for part in parts)
            if room_chars < 0:
                continue
        yield index, None


def _calls_answered(conversation: Conversation, index: int, parts: list[Item]) -> list[Item]:
    wanted, calls = {part["tool_use_id"] for part in parts if "tool_use_id" in part}, list[Item]()
    while index and len(calls) < len(wanted):
        index -= 1
        calls[:0] = (part for part in parts_of(decode(conversation.items[index])) if part.get("id") in wanted)
    return [{key: call[key] for key in call if key not in _CACHE_MARKS} for call in calls]


def _tells_state(conversation: Conversation, parts: list[Item]) -> bool:
    """A system message holds the reminders that other models get in tags."""
    paragraphs = (text for part in parts for text in part["text"].split("\n\n"))
    return any(conversation.speech.is_standing(f"<system-reminder>\n{text}\n</system-reminder>") for text in paragraphs)


def _is_only_text(item: Item) -> bool:
    return item.keys() <= {"role", "content", "name"} and all(part["type"] == "text" for part in parts_of(item))
