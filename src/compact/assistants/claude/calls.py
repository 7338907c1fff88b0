"""Finds each call in the lines of a transcript that repeat it, with what is known to have changed before it."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from compact.assistants.claude.records import SYNTHETIC_MODEL, BoundaryDetails
from compact.assistants.claude.reused_ids import Part, is_next_answer
from compact.assistants.jsonl import unix_seconds
from compact.history.sessions import UNIQUE_ID_CHARS, Call, PrefixChange, message_key
from compact.wire.anthropic_usage import ApiUsage

_NO_USAGE = ApiUsage()
_FRAME_BYTES, _MOST_BYTES_A_TOKEN = 200, 30
"""Content that is longer than its output count allows was written with the count from the stream's start."""
_FORGETS_THINKING = re.compile(r"claude-(3|(sonnet|haiku)-4-5|(sonnet|opus)-4(-[01])?(-\d{8})?$)")
"""For these models the provider takes earlier thinking out of the prompt at each new request of the user's."""
_DIAGNOSES: dict[str, PrefixChange] = {
    "tools_changed": "tools changed",
    "system_changed": "system prompt changed",
    "messages_changed": "messages changed",
    "model_changed": "model changed",
}


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: msgspec.Raw = msgspec.Raw()
    stop_reason: Any = ""
    usage: ApiUsage | None = None
    diagnostics: Any = None


class Progress(Struct, rename="camel", gc=False):
    message: "Line | str | None" = None
    agent_id: str | None = None


class Line(Struct, rename="camel", gc=False):
    """A record with its content skipped. Decoding is quickest with the fields in the order that they are written."""

    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    type: str = ""
    message: Message | str | None = None
    request_id: str | None = None
    uuid: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    session_id: str | None = None
    version: Any = None
    git_branch: str | None = None
    data: Progress | str | list[Any] | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    agent_id: str | None = None
    is_compact_summary: bool | None = None
    is_meta: bool | None = None
    origin: Any = None
    effort: Any = None
    team_name: Any = None
    ai_title: str | None = None
    custom_title: str | None = None
    compact_metadata: BoundaryDetails | None = None
    compact_cli: Any = None


class SeenCall(Struct, array_like=True, gc=False):
    """A call, over the several lines that repeat its usage."""

    key: str
    session_id: str
    timestamp: Any
    model: str
    usage: ApiUsage
    copied: bool
    request_id: str | None
    version: Any
    settings: tuple[Any, Any]
    change: PrefixChange
    user_lines: int
    """How many the transcript had at its last line."""
    is_streaming: bool
    content_bytes: int
    changes_tools: bool = False


class CallFinder(Struct):
    """Without its `seen_calls` and `by_key`, it is what one pass hands to the next."""

    user_lines: int = 0
    newest: SeenCall | None = None
    has_thought: bool = False
    """Since the user's last request, on a model that forgets its thinking at the next."""
    pending: PrefixChange = ""
    seen_calls: list[SeenCall] = []
    by_key: dict[str, SeenCall] = {}

    def resume(self) -> None:
        """More lines of the newest call may follow."""
        if self.newest:
            self.by_key[self.newest.key] = self.newest

    def take_request(self, line: Line) -> None:
        """Only needed while `has_thought`."""
        if isinstance(line.message, Message) and b'"tool_result"' not in bytes(line.message.content):
            self.has_thought, self.pending = False, "reasoning dropped"

    def take(self, line: Line, session_id: str, copied: bool) -> None:
        """Runs for a third of all lines, so it calls little."""
        message = line.message
        if not isinstance(message, Message) or message.model == SYNTHETIC_MODEL:
            return
        key = message.id or line.uuid or f"{session_id}@{line.timestamp}"
        if len(key) < UNIQUE_ID_CHARS:
            key = message_key(key, line.request_id)
        usage, size, is_streaming = message.usage or _NO_USAGE, len(message.content), message.stop_reason is None
        seen = self.by_key.get(key)
        if seen is None or (seen.user_lines != self.user_lines and _is_next(seen, line, message)):
            before, settings, change = self.newest, (line.effort, line.team_name), self.pending
            if before and before.session_id == session_id and not copied:
                if before.version != line.version:
                    change = "client updated"
                elif before.settings != settings:
                    change = "settings changed"
            seen = SeenCall(
                key, session_id, line.timestamp, message.model or "", usage, copied, line.request_id, line.version,
                settings, change, self.user_lines, is_streaming, size,
            )  # fmt: skip
            self.newest = self.by_key[key] = seen
            self.pending = ""
            self.seen_calls.append(seen)
        else:
            if not self.seen_calls:
                self.seen_calls.append(seen)
            if usage != seen.usage and usage.total_tokens >= seen.usage.total_tokens:
                seen.usage = usage
            if size > seen.content_bytes:
                seen.content_bytes = size
            seen.user_lines, seen.is_streaming = self.user_lines, is_streaming
        if message.diagnostics:
            seen.change = _diagnosis(message.diagnostics) or seen.change
        # A search for tools loads those it finds. Its call is a short record.
        if size < 600 and b'"ToolSearch"' in bytes(message.content):
            seen.changes_tools = True
        if not self.has_thought and _forgets_thinking(seen.model) and not line.is_sidechain:
            self.has_thought = b'"thinking"' in bytes(message.content)[:40]

    def finish(self) -> list[Call]:
        calls: list[Call] = []
        for seen in self.seen_calls:
            used = seen.usage
            has_others = used.iterations is not None and len(used.iterations) > 1
            usage = used.usage() if has_others else used.counted()
            is_short = (
                seen.is_streaming and seen.content_bytes > _FRAME_BYTES + _MOST_BYTES_A_TOKEN * usage.output_tokens
            )
            call = Call(
                seen.key, seen.session_id, unix_seconds(seen.timestamp), seen.model, usage, "", seen.copied,
                seen.changes_tools, False, used.terms(is_short), seen.change,
            )  # fmt: skip
            if has_others:
                calls += used.beside(call)
            calls.append(call)
        self.seen_calls, self.by_key = [], {}
        return calls


def _is_next(seen: SeenCall, line: Line, message: Message) -> bool:
    before = Part(seen.request_id, seen.usage.usage().prompt_tokens, seen.is_streaming)
    after = Part(line.request_id, (message.usage or _NO_USAGE).usage().prompt_tokens, message.stop_reason is None)
    return is_next_answer(message.id or "", before, after)


def _diagnosis(diagnostics: Any) -> PrefixChange:
    """The provider's own account of a cache miss."""
    try:
        return _DIAGNOSES.get(diagnostics["cache_miss_reason"]["type"], "")
    except (LookupError, TypeError):
        return ""


@lru_cache(64)
def _forgets_thinking(model: str) -> bool:
    return bool(_FORGETS_THINKING.search(model))
