"""OpenCode's sessions, messages and parts. The database and an export hold the same JSON."""

from typing import Any

from msgspec import Raw, Struct, field
from msgspec.structs import force_setattr

from compact.history.sessions import known_time
from compact.history.usage import TokenCount, Usage


class Times(Struct, frozen=True, gc=False):
    """In Unix milliseconds, or 0."""

    created: float = 0
    updated: float = 0
    completed: float | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            milliseconds = getattr(self, name)
            if not (isinstance(milliseconds, int | float) and known_time(milliseconds / 1000)):
                force_setattr(self, name, 0)


class CacheTokens(Struct, frozen=True, gc=False):
    read: TokenCount = 0
    write: TokenCount = 0


class Tokens(Struct, gc=False):
    total: int | None = None
    input: TokenCount = 0
    output: TokenCount = 0
    reasoning: TokenCount = 0
    cache: CacheTokens = CacheTokens()

    def usage(self) -> Usage:
        # Some versions count reasoning inside the output and some beside it. Only the total tells which.
        is_inside = self.total == self.input + self.output + self.cache.read + self.cache.write
        return Usage(self.input, self.output + (0 if is_inside else self.reasoning), self.cache.read, self.cache.write)


class ToolState(Struct, gc=False):
    status: str = ""
    input: Any = None
    output: str | None = None
    error: str | None = None
    metadata: dict[str, Any] | None = None
    attachments: list[Any] | None = None
    feedback: str = ""
    """Why the user refused the call, where version 2 has marked that."""


class Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    mime: str | None = None
    url: str | None = None
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: ToolState | None = None
    tokens: Tokens | None = None
    tail_start_id: str | None = None


class Info(Struct, gc=False):
    id: str = ""
    role: str = ""
    time: Times = Times()
    model_id: str = field(default="", name="modelID")
    provider_id: str = field(default="", name="providerID")
    parent_id: str | None = field(default=None, name="parentID")
    summary: Any = None
    """True on the answer to a compaction. On a user message it lists changed files."""
    finish: str | None = None
    error: dict[str, Any] | None = None
    tokens: Tokens | None = None


class Entry(Struct, gc=False):
    """A message with its parts."""

    info: Info
    parts: list[Part] = []
    is_migrated: bool = False
    """Version 2 copied it from the tables of version 1, where it is counted."""

    @property
    def usages(self) -> list[Usage]:
        """One for each call that ended. Early versions made several calls within one message."""
        usages = (part.tokens.usage() for part in self.parts if part.type == "step-finish" and part.tokens)
        return [usage for usage in usages if usage.total_tokens]

    @property
    def is_summary(self) -> bool:
        return self.info.summary is True and bool(self.info.finish) and not self.info.error


class Revert(Struct, gc=False):
    message_id: str = field(default="", name="messageID")


class SessionInfo(Struct, gc=False):
    id: str
    parent_id: str | None = field(default=None, name="parentID")
    directory: str | None = None
    title: str | None = None
    version: str | None = None
    time: Times = Times()
    revert: Revert | None = None
    location: dict[str, Any] | None = None
    """Where an export of version 2 has the directory."""


class Export(Struct, gc=False):
    """What `opencode export` prints. Each message is decoded by itself, so that a damaged one costs no other."""

    info: SessionInfo
    messages: list[Raw]


class Conversation(Struct, gc=False):
    info: SessionInfo
    messages: list[Entry]
    skipped_messages: int = 0
