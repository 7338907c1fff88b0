"""The entries of a pi session. Version 1 is a list; later versions link entries into a tree."""

from typing import Any

import msgspec
from msgspec import Struct

from compact.assistants.pi.speech import SPEECH
from compact.history.pictures import url_of
from compact.history.sessions import UNIQUE_ID_CHARS
from compact.history.steps import Message
from compact.history.usage import TokenCount, Usage


class Tokens(Struct, rename="camel", gc=False):
    input: TokenCount | None = None
    output: TokenCount | None = None
    cache_read: TokenCount | None = None
    cache_write: TokenCount | None = None
    cache_write_1h: TokenCount | None = msgspec.field(default=None, name="cacheWrite1h")
    """Part of `cache_write`. Reasoning and images are part of `output`."""


def usage_of(tokens: Tokens | None) -> Usage | None:
    if tokens is None:
        return None
    written = tokens.cache_write or 0
    for_an_hour = min(tokens.cache_write_1h or 0, written)
    usage = Usage(tokens.input or 0, tokens.output or 0, tokens.cache_read or 0, written, for_an_hour)
    return usage if usage.total_tokens else None


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    data: Any = None
    mime_type: Any = msgspec.field(default=None, name="mimeType")


class AgentMessage(Struct, rename="camel", gc=False):
    role: str = ""
    content: str | list[Block] | None = None
    timestamp: Any = None
    model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    response_model: str | None = None
    tokens: Tokens | None = msgspec.field(default=None, name="usage")
    stop_reason: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    details: Any = None
    command: str | None = None
    output: str | None = None
    exclude_from_context: bool | None = None

    @property
    def usage(self) -> Usage | None:
        return usage_of(self.tokens)

    @property
    def answering_model(self) -> str:
        return self.response_model or self.model or ""

    @property
    def is_unanswered(self) -> bool:
        return self.stop_reason in ("error", "aborted", "deferred")

    @property
    def step_id(self) -> str:
        """Not the entry's id: an old file gets new ones when pi opens it, and extensions do not see them."""
        return (
            self.response_id
            if self.response_id and len(self.response_id) >= UNIQUE_ID_CHARS
            else f"at-{self.timestamp}"
        )


class Replacement(Struct, gc=False):
    content: str | list[Block] | None = None


class Entry(Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    parent_id: str | None = None
    timestamp: Any = None
    message: AgentMessage | None = None
    content: str | list[Block] | None = None
    summary: str | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    tokens_before: TokenCount | None = None
    name: str | None = None
    cwd: str | None = None
    parent_session: str | None = None
    branched_from: str | None = None
    kind: Any = None
    model: str | None = None
    model_id: str | None = None
    provider: str | None = None
    tokens: Tokens | None = msgspec.field(default=None, name="usage")
    from_hook: bool | None = None
    target_id: str | None = None
    replacement: Replacement | None = None
    """What an edit puts in place of its target's content. With None the target is no longer sent."""


ENTRY = msgspec.json.Decoder(Entry)


def text_and_images(content: str | list[Block] | None) -> tuple[str, tuple[str, ...]]:
    if not isinstance(content, list):
        return content or "", ()
    images = (url_of({"mimeType": block.mime_type, "data": block.data}) for block in content if block.type == "image")
    return "\n".join(block.text for block in content if block.text), tuple(images)


def messages_of(message: AgentMessage, at: float) -> list[Message]:
    """Of a message in the role "user", which pi keeps for prompts."""
    text, images = text_and_images(message.content)
    return SPEECH.messages([text], images, at, is_typed=True)
