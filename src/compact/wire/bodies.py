"""A request's JSON, split into fields and items without being decoded, so that what stays is sent as it came."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

Item = dict[str, Any]
"""A message, or an item of Responses input."""

_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_LISTS_TOOLS = re.compile(rb'"type": ?"additional_tools"')
_ITEMS = msgspec.json.Decoder(list[Raw])
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")

T = TypeVar("T")


@dataclass(frozen=True)
class Body:
    fields: Mapping[str, Raw]
    items_key: str
    items: Sequence[Raw]
    """Empty if the conversation is not a list."""

    def get(self, key: str) -> Any:
        return decode(self.fields[key]) if key in self.fields else None

    def offers(self, tool: str) -> bool:
        """Whether the name occurs among its tools. Codex lists those in its first item."""
        places = (self.fields.get("tools", b""), *(item for item in self.items[:1] if _LISTS_TOOLS.search(item)))
        return any(re.search(re.escape(tool.encode()), place) for place in places)

    def to_bytes(self) -> bytes:
        return msgspec.json.encode({**self.fields, self.items_key: self.items})


def split(data: bytes, items_key: str) -> Body:
    """Raises `ValueError` or `RecursionError` unless `data` is a JSON object."""
    try:
        fields = _FIELDS.decode(data)
        listed = fields.get(items_key, Raw(b"[]"))
        return Body(fields, items_key, _ITEMS.decode(listed) if memoryview(listed)[0] == ord("[") else [])
    except msgspec.DecodeError:
        return body_of(json.loads(data), items_key)


def body_of(request: Any, items_key: str) -> Body:
    if not isinstance(request, dict):
        raise ValueError("not a JSON object")
    items = request.get(items_key)
    fields = {key: encode(None if key == items_key else value) for key, value in request.items()}
    return Body(fields, items_key, [encode(item) for item in items] if isinstance(items, list) else [])


# JavaScript clients send half an emoji after cutting a string. msgspec refuses that; the standard library keeps it.


def decode(raw: Raw | bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except msgspec.DecodeError:
        return json.loads(bytes(raw))


def encode(value: Any) -> Raw:
    try:
        return Raw(msgspec.json.encode(value))
    except UnicodeEncodeError:
        return Raw(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace"))


def decode_leniently(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Also reads what msgspec refuses: a BOM, a stray byte, NaN, 7.0 for 7, or half an emoji, which becomes U+FFFD."""
    value = json.loads(data.decode("utf-8-sig", errors="replace"), strict=False, parse_constant=lambda _: None)
    text = _HALF_A_PAIR.sub("\ufffd", json.dumps(value, ensure_ascii=False))
    return msgspec.json.decode(text, type=decoder.type, strict=False)
