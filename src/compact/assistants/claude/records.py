"""The parts of Claude Code's records that we read. The format is internal, so every field is optional."""

from typing import Any

import msgspec
from msgspec import Struct

from compact.history.usage import TokenCount
from compact.wire.anthropic_usage import ApiUsage

COPY_SUFFIX = "_copy_"
"""Follows the message id in the copies that we append."""

SYNTHETIC_MODEL = "<synthetic>"
"""Marks text that the client made up. It is no call."""

_SAID_ONCE = (
    "queued_command",
    "file",
    "directory",
    "mcp_resource",
    "selected_lines_in_ide",
    "edited_text_file",
    "hook_additional_context",
)


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None
    source: Any = None


class ApiMessage(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    usage: ApiUsage | None = None
    stop_reason: Any = ""


class Attachment(Struct, rename="camel", gc=False):
    type: str = ""
    prompt: Any = None
    command_mode: str | None = None
    origin: Any = None
    is_meta: bool | None = None
    hook_event: Any = None
    path: Any = None
    content: Any = None

    @property
    def is_said_once(self) -> bool:
        """The client makes the other kinds anew after a boundary."""
        return self.type in _SAID_ONCE and self.hook_event != "SessionStart"


class Preserved(Struct, gc=False):
    uuids: list[str] = []


class PreservedSegment(Struct, rename="camel", gc=False):
    head_uuid: str = ""
    tail_uuid: str = ""


class BoundaryDetails(Struct, rename="camel", gc=False):
    pre_tokens: TokenCount | None = 0
    preserved_messages: Preserved | None = None
    preserved_segment: PreservedSegment | None = None


class Ours(Struct, omit_defaults=True, gc=False):
    """Under the key `compactCli` of each record that we append. The client ignores it."""

    version: int
    cut: str = ""
    undoes: str = ""
    last_uuid: str = ""
    """On a boundary: the final record of the same append. If that is missing, the append was torn."""


class Record(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    leaf_uuid: str | None = None
    request_id: str | None = None
    timestamp: Any = None
    version: Any = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    row_source: str | None = None
    origin: Any = None
    prompt_source: Any = None
    operation: Any = None
    """Of a change to the queue of prompts, as are the next two."""
    content: Any = None
    reason: Any = None
    message: ApiMessage | str | None = None
    attachment: Attachment | None = None
    rendered: Any = None
    compact_metadata: BoundaryDetails | None = None
    compact_cli: Ours | None = None

    @property
    def is_boundary(self) -> bool:
        return self.subtype == "compact_boundary"

    @property
    def blocks(self) -> list[Block]:
        content = self.message.content if isinstance(self.message, ApiMessage) else None
        return [Block("text", content)] if isinstance(content, str) else content or []

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.text)

    @property
    def call_id(self) -> str:
        """Of the model call that this line is a part of, or nothing."""
        if self.type != "assistant" or not isinstance(self.message, ApiMessage):
            return ""
        if self.message.model == SYNTHETIC_MODEL:
            return ""
        return (self.message.id or self.uuid or "").partition(COPY_SUFFIX)[0]


RECORD = msgspec.json.Decoder(Record)


def subagent_id(agent: str, parent_id: str) -> str:
    """Agent ids can be as short as seven digits, so the parent's id is part of ours."""
    return f"agent-{agent}@{parent_id[:8]}"
