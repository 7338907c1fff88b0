"""Writes a request in its layout. The same request and layout always give the same bytes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from msgspec import Raw, Struct, structs

from compact.history.cuts import Cut
from compact.history.providers import thinking_rule
from compact.wire.bodies import Body, Item, decode, encode
from compact.wire.conversations import Conversation
from compact.wire.dialects.base import MALFORMED, Dialect, parts_of

_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")


class Layout(Struct, frozen=True):
    cut: Cut | None = None
    thinking_from: int = 0
    """The steps before this one go without their thinking, which was made under another prefix."""
    joins_blocks: bool = False
    """The blocks go into the first request's message, for a model whose roles must alternate."""
    marks_cache: bool = True
    """False once the provider has refused our breakpoint."""
    reminders: tuple[int, ...] = ()
    """The steps that are followed by `reminder`."""
    reminder: str = ""
    quiet_until: int = 0
    """Nothing is cut unforced before there are this many steps."""

    @property
    def changes_nothing(self) -> bool:
        return not (self.cut or self.thinking_from or self.reminders)

    def with_cut(self, cut: Cut | None, steps: int, model: str) -> "Layout":
        """For a model that the table does not know, thinking goes once the provider has refused it."""
        rule = thinking_rule(model)
        drops_thinking = rule == "bound" or (rule == "free" and self.thinking_from > 0)
        return structs.replace(self, cut=cut, thinking_from=steps if drops_thinking else 0)


UNTOUCHED = Layout()


def spliced(body: Body, conversation: Conversation, layout: Layout, *, mark_cache: bool = True) -> Body:
    """The opening, the blocks, what outlasts the dropped steps, and the tail."""
    dialect, cut = conversation.dialect, layout.cut
    opening = body.items[: conversation.start_of(0)]
    if cut is None:
        return replace(body, items=[*opening, *_tail(conversation, 0, layout)])
    first_kept = next(index for index, step in enumerate(conversation.steps) if step.id == cut.first_kept_id)
    position = dialect.blocks_position([decode(item) for item in opening])
    blocks = dialect.block_items(cut.blocks)
    if layout.joins_blocks and position:
        head = [*opening[: position - 1], encode(_joined([decode(opening[position - 1]), *blocks]))]
    else:
        head = [*opening[:position], *map(encode, blocks)]
    rest = [*opening[position:], *_standing(conversation, first_kept), *_tail(conversation, first_kept, layout)]
    body = replace(body, items=head + rest)
    return dialect.with_breakpoint(body, len(head) - 1) if mark_cache and layout.marks_cache else body


def without_any_thinking(body: Body, dialect: Dialect) -> Body:
    return replace(body, items=[bare for item in body.items if (bare := _without_thinking(dialect, item))])


def _joined(messages: list[Item]) -> Item:
    if all(isinstance(message["content"], str) for message in messages):
        return messages[0] | {"content": "\n\n".join(message["content"] for message in messages)}
    return messages[0] | {"content": [part for message in messages for part in parts_of(message)]}


def _tail(conversation: Conversation, first_kept: int, layout: Layout) -> Iterator[Raw]:
    dialect, items = conversation.dialect, conversation.items
    start, thinking_start = conversation.start_of(first_kept), conversation.start_of(layout.thinking_from)
    late_results = dict(conversation.late_results)
    reminded = {_reminder_position(conversation, step) for step in layout.reminders if step >= first_kept}
    for index in range(start, len(items)):
        if call_id := late_results.get(index):
            yield from _dropped_call(conversation, call_id, start)
        if index >= thinking_start:
            yield items[index]
        elif bare := _without_thinking(dialect, items[index]):
            yield bare
        if index + 1 in reminded:
            yield from map(encode, dialect.block_items([f"<system-reminder>{layout.reminder}</system-reminder>"]))


def _reminder_position(conversation: Conversation, step: int) -> int:
    start = conversation.start_of(step)
    items = conversation.items[start : conversation.start_of(step + 1)]
    return start + conversation.dialect.blocks_position([decode(item) for item in items])


def _dropped_call(conversation: Conversation, call_id: str, end: int) -> Iterator[Raw]:
    """A result that comes after its call was dropped brings the call back, since it is refused alone."""
    named = re.compile(rb'"call_id": ?' + re.escape(bytes(encode(call_id))))
    call = next(filter(named.search, conversation.items[:end]), None)
    if call and (bare := _without_thinking(conversation.dialect, call)):
        yield bare


def _without_thinking(dialect: Dialect, raw: Raw) -> Raw | None:
    try:
        item = decode(raw)
        bare = dialect.without_thinking(item)
    except MALFORMED:
        return raw
    return None if bare is None else raw if bare == item else encode(bare)


def _standing(conversation: Conversation, first_kept: int) -> list[Raw]:
    """Each once, where it was last said, so that a setting that was changed back ends up right."""
    room_chars, end = conversation.dialect.standing_chars, conversation.start_of(first_kept)
    kept: dict[bytes, Raw] = {}
    for raw in (conversation.items[index] for index in reversed(conversation.standing) if index < end):
        item = decode(raw)
        parts = [{key: part[key] for key in sorted(part) if key not in _CACHE_MARKS} for part in parts_of(item)]
        wording = bytes(encode(item | {"id": None, "content": parts}))
        if wording in kept:
            continue
        if room_chars is not None and _is_only_text(item):
            room_chars -= sum(len(part["text"]) for part in parts)
            if room_chars < 0:
                continue
        kept[wording] = raw
    return list(reversed(kept.values()))


def _is_only_text(item: Item) -> bool:
    return item.keys() <= {"role", "content", "name"} and all(part["type"] == "text" for part in parts_of(item))
