"""Cache breakpoints after a cut's blocks. A provider that writes only at breakpoints never reads them back without."""

import re
from dataclasses import dataclass, replace
from typing import Any

from compact.history.providers import has_openai_breakpoints
from compact.wire.bodies import Body, Item, decode, encode

_MAX_BREAKPOINTS = 4
_MARKED = re.compile(rb'"cache_control"')
_OPENAI_MARKED = re.compile(rb'"prompt_cache_breakpoint"')


@dataclass(frozen=True)
class _Mark:
    place: str | int
    """A field of the request, or the index of a message."""
    value: Any
    """All that stands there, decoded."""
    holder: Item
    """The block in `value` that is marked."""


def with_cache_control(body: Body, index: int) -> Body:
    """Anthropic's: at most four, and those for an hour before those for five minutes."""
    before = [mark for place in ("tools", "system", *range(index)) for mark in _marks(body, place)]
    after = [mark for place in range(index + 1, len(body.items)) for mark in _marks(body, place)]
    # The request's own field stands for a mark on its last block.
    later = [control for control in (*(m.holder["cache_control"] for m in after), body.get("cache_control")) if control]
    if len(before) + len(later) >= _MAX_BREAKPOINTS:
        # A read at ours covers the nearest before it. The client's last one is what its next call reads.
        spare = after[0] if len(later) > 1 or not before else before[-1]
        del spare.holder["cache_control"]
        body = _with(body, spare.place, spare.value)
    neighbours = later or [mark.holder["cache_control"] for mark in before if "cache_control" in mark.holder][-1:]
    lifetime = {"ttl": neighbours[0]["ttl"]} if neighbours and "ttl" in neighbours[0] else {}
    item = decode(body.items[index])
    item["content"][-1]["cache_control"] = {"type": "ephemeral", **lifetime}
    return _with(body, index, item)


def with_prompt_cache_breakpoint(body: Body, index: int) -> Body:
    """OpenAI's. A client that sets its own knows better."""
    if not has_openai_breakpoints(str(body.get("model"))):
        return body
    if sum(len(_OPENAI_MARKED.findall(item)) for item in body.items) + 1 >= _MAX_BREAKPOINTS:
        return body
    item = decode(body.items[index])
    if isinstance(item["content"], str):
        item["content"] = [{"type": "text", "text": item["content"]}]
    item["content"][-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return _with(body, index, item)


def _marks(body: Body, place: Any) -> list[_Mark]:
    raw = body.items[place] if isinstance(place, int) else body.fields.get(place)
    if raw is None or not _MARKED.search(raw):
        return []
    value = decode(raw)
    return [_Mark(place, value, holder) for holder in _holders(value)]


def _holders(value: Any) -> list[Item]:
    """Only content is searched: a tool's input or schema may have a key of the same name."""
    if isinstance(value, list):
        return [holder for block in value for holder in _holders(block)]
    if not isinstance(value, dict):
        return []
    return _holders(value.get("content")) + ([value] if value.get("cache_control") else [])


def _with(body: Body, place: str | int, value: Any) -> Body:
    if isinstance(place, str):
        return replace(body, fields={**body.fields, place: encode(value)})
    return replace(body, items=[*body.items[:place], encode(value), *body.items[place + 1 :]])
