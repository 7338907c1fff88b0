"""What each request changes in the prefix of the one before, which is why the provider's cache may miss."""

import re
import zlib
from typing import NamedTuple

from compact.history.sessions import PrefixChange
from compact.wire.bodies import Body

_OPEN_SESSIONS = 256
_MARK = re.compile(rb'"(cache_control|prompt_cache_breakpoint)"')
_FIELDS: dict[PrefixChange, tuple[str, ...]] = {
    "tools changed": ("tools",),
    "system prompt changed": ("system", "instructions"),
    "settings changed": (
        *("thinking", "tool_choice", "output_config", "speed", "context_management"),
        *("reasoning", "reasoning_effort", "text", "response_format", "parallel_tool_calls", "prompt_cache_key"),
    ),
}
"""In the order in which providers lay a prompt out."""


class _Outline(NamedTuple):
    checksums: dict[PrefixChange, int]
    items: list[int | None]
    """None for an item with a cache mark, which the client writes another way once the mark has moved on."""


class PrefixChanges:
    """For one thread. It forgets when the proxy ends."""

    def __init__(self) -> None:
        self._newest: dict[str, _Outline] = {}

    def before(self, session_id: str, body: Body) -> PrefixChange:
        items = [None if _MARK.search(item) else zlib.crc32(item) for item in body.items]
        checksums = {
            change: zlib.crc32(b"\n".join(bytes(body.fields.get(name, b"")) for name in names))
            for change, names in _FIELDS.items()
        }
        old = self._newest.pop(session_id, None)
        self._newest[session_id] = _Outline(checksums, items)
        if len(self._newest) > _OPEN_SESSIONS:
            del self._newest[next(iter(self._newest))]
        if old is None:
            return ""
        if changed := next((change for change in checksums if checksums[change] != old.checksums[change]), None):
            return changed
        is_kept = all(a == b or None in (a, b) for a, b in zip(old.items, items, strict=False))
        return "none" if is_kept and len(items) >= len(old.items) else "messages changed"
