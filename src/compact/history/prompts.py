"""The parts of a session's fixed prompt: what every call reads before the conversation begins."""

from typing import Literal

from msgspec import Struct

PartKind = Literal[
    "system prompt", "tool", "MCP server", "skill", "agent", "memory file", "hook", "compact", "not recorded"
]


class PromptPart(Struct, frozen=True):
    kind: PartKind
    name: str
    chars: int
    sign: str = ""
    """A pattern for the name and input of a call, or for a request, that uses it. Empty if nothing would show that."""
    removal: str = ""
    """How the user takes it out."""
