"""What each request changes in the prefix of the one before, which is why the provider's cache may miss."""

import zlib
from typing import NamedTuple

from compact.history.sessions import PrefixChange
from compact.wire.bodies import Body
from compact.wire.conversations import Conversation

_OPEN_SESSIONS = 1_024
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
    steps: int
    last_seals: list[str]


class Changes:
    """For one thread. It forgets when the proxy ends."""

    def __init__(self) -> None:
        self._newest: dict[str, _Outline] = {}

    def before(self, session_id: str, body: Body, conversation: Conversation) -> PrefixChange:
        seals = conversation.seals
        checksums = {
            change: zlib.crc32(b"\n".join(bytes(body.fields.get(name, b"")) for name in names))
            for change, names in _FIELDS.items()
        }
        old = self._newest.pop(session_id, None)
        self._newest[session_id] = _Outline(checksums, len(seals), seals[-2:])
        if len(self._newest) > _OPEN_SESSIONS:
            del self._newest[next(iter(self._newest))]
        if old is None:
            return ""
        if changed := next((change for change in checksums if checksums[change] != old.checksums[change]), None):
            return changed
        same_place = seals[max(old.steps - 2, 0) : old.steps]
        if same_place == old.last_seals:
            return "none"
        # Text added to the last step changes its seal too, and leaves what was cached alone.
        return "" if same_place[:-1] == old.last_seals[:-1] else "messages changed"
