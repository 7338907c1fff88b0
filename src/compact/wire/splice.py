"""Writes a request in its layout. The same request and layout always give the same bytes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from msgspec import Raw, Struct, structs

from compact.history.cuts import Cut
from compact.history.pictures import kept_pictures
from compact.history.providers import thinking_rule
from compact.wire.bodies import Body, Item, decode, encode
from compact.wire.conversations import Conversation
from compact.wire.dialects.base import MALFORMED, Dialect, parts_of
from compact.wire.standing import with_standing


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
    keeps_state: bool = False
    """False in the layouts of release 0.1.0, which must go on giving the same bytes."""

    @property
    def changes_nothing(self) -> bool:
        return not (self.cut or self.thinking_from or self.reminders)

    def with_cut(self, cut: Cut | None, steps: int, model: str) -> "Layout":
        """For a model that the table does not know, thinking goes once the provider has refused it."""
        rule = thinking_rule(model)
        drops_thinking = rule == "bound" or (rule == "free" and self.thinking_from > 0)
        return structs.replace(self, cut=cut, thinking_from=steps if drops_thinking else 0, keeps_state=cut is not None)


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
    urls = kept_pictures(cut, conversation.opening, conversation.steps)
    pictures = [dialect.pictures_item(urls)] if urls else []
    if layout.joins_blocks and position:
        head, pictures = (
            [*opening[: position - 1], encode(_joined([decode(opening[position - 1]), *blocks, *pictures]))],
            [],
        )
    else:
        head = [*opening[:position], *map(encode, blocks)]
    standing = with_standing(opening[position:], conversation, first_kept, keeps_state=layout.keeps_state)
    rest = [*map(encode, pictures), *standing, *_tail(conversation, first_kept, layout)]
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
