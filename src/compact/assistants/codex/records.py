"""The lines of a rollout, as far as they are needed, and the calls that they report."""

from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from compact.assistants.jsonl import decoded, unix_seconds
from compact.history.refs import digest
from compact.history.sessions import Call, Terms, call_key, tier_named
from compact.history.usage import TokenCount, Usage
from compact.wire.bodies import Item

P = TypeVar("P")

_COPYING_SECONDS = 5


class Tokens(Struct, frozen=True, gc=False):
    input_tokens: TokenCount | None = 0
    """Includes what was read from the cache or written to it."""
    cached_input_tokens: TokenCount | None = 0
    cache_write_input_tokens: TokenCount | None = 0
    output_tokens: TokenCount | None = 0
    reasoning_output_tokens: TokenCount | None = 0
    total_tokens: TokenCount | None = 0

    def usage(self) -> Usage:
        read, written = self.cached_input_tokens or 0, self.cache_write_input_tokens or 0
        return Usage(max((self.input_tokens or 0) - read - written, 0), self.output_tokens or 0, read, written)


class Count(Struct, gc=False):
    total_token_usage: Tokens
    last_token_usage: Tokens
    model_context_window: TokenCount | None = None


class Settings(Struct, gc=False):
    service_tier: Any = None


class Head(Struct, gc=False):
    """The small fields of any payload. Content is skipped."""

    type: Any = ""
    role: Any = None
    model: Any = None
    turn_id: Any = None
    response_id: Any = None
    usage: Tokens | None = None
    info: Count | None = None
    thread_name: Any = None
    num_turns: Any = None
    full: Any = None
    service_tier: Any = None
    thread_settings: Settings | None = None
    action: Any = None
    rate_limits: Any = None
    effort: Any = None
    personality: Any = None
    approval_policy: Any = None
    sandbox_policy: Any = None


class Handling(Struct, gc=False):
    fallback_token_limit_override: TokenCount | None = None


class Line(Struct, gc=False):
    type: str = ""
    timestamp: Any = None
    ordinal: int | None = None
    payload: Head = msgspec.field(default_factory=Head)
    metadata: Handling | None = None


class Base(Struct):
    """A rollout's history begins with the first bytes of this one."""

    thread_id: str
    """In spite of its name, a rollout id."""
    end_byte_offset: int


class Meta(Struct):
    id: str = ""
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    git: dict[str, Any] | None = None
    source: Any = None
    parent_thread_id: str | None = None
    agent_path: str | None = None
    forked_from_id: str | None = None
    history_mode: str | None = None
    history_base: Base | None = None

    @property
    def parent_id(self) -> str:
        try:
            return self.parent_thread_id or str(self.source["subagent"]["thread_spawn"]["parent_thread_id"])
        except (LookupError, TypeError):
            return ""


class Note(Struct, frozen=True, omit_defaults=True):
    """The first line of the `message` in a checkpoint of ours. Codex keeps that field when it copies a history."""

    compact_cli: int
    """The version of this format."""
    cut: str = ""
    first_kept: str = ""
    saved_tokens: int = 0
    undoes: str = ""


class Checkpoint(Struct):
    """Replaces all history before it."""

    message: str = ""
    replacement_history: list[Item] | None = None


class _Whole(Struct, Generic[P]):
    payload: P


LINE = msgspec.json.Decoder(Line)
ITEM = msgspec.json.Decoder(_Whole[Item])
META = msgspec.json.Decoder(_Whole[Meta])
CHECKPOINT = msgspec.json.Decoder(_Whole[Checkpoint])


def payload_of(line: bytes, decoder: msgspec.json.Decoder[_Whole[P]]) -> P | None:
    return whole.payload if (whole := decoded(line, decoder)) else None


def note_of(checkpoint: Checkpoint) -> Note | None:
    """None for a compaction by Codex itself."""
    try:
        return msgspec.json.decode(checkpoint.message.partition("\n")[0], type=Note)
    except (ValueError, RecursionError):
        return None


class Meter(Struct, array_like=True):
    """Finds each call of one rollout once.

    Every client writes a `token_count` event after a call, and repeats it at other times. Newer ones write a
    `token_usage_record` as well, which has the response id and also covers the provider's compaction calls.
    """

    thread_id: str
    provider: str = ""
    model: str = ""
    total: Tokens | None = None
    recorded: Tokens | None = None
    inherits_count: bool = False
    """Until the model speaks here, a count can only repeat that of the history's base."""
    forked_at: float = 0
    """Set while the lines are a fork's copy of its parent's history."""
    tier: str = ""
    searches: int = 0
    """Since the last call."""

    def open(self, meta: Meta, line: Line) -> None:
        self.thread_id = meta.id or self.thread_id
        self.provider = "openai" if meta.model_provider in (None, "openai") else ""
        self.inherits_count = meta.history_base is not None
        if meta.forked_from_id and not meta.history_base:
            self.forked_at = unix_seconds(line.timestamp)

    def call_in(self, line: Line) -> Call | None:
        head = line.payload
        if self.forked_at and self._is_own(line):
            self.forked_at = 0
        if line.type == "response_item":
            self.inherits_count = self.inherits_count and head.role in ("user", "developer")
            if head.type == "web_search_call" and isinstance(head.action, dict):
                # Opening a page or searching within it is free.
                self.searches += head.action.get("type") == "search"
        elif head.thread_settings:
            self.tier = tier_named(head.thread_settings.service_tier)
        elif head.info and head.type == "token_count":
            total, last = head.info.total_token_usage, head.info.last_token_usage
            is_new = total != self.total and last != self.recorded and not self.inherits_count
            gained = (total.input_tokens or 0) - (self.total.input_tokens or 0) if self.total else 0
            self.total = total
            if is_new:
                # The running total can advance by two calls while only the last is reported.
                return self._call(line, last, "", is_incomplete=gained > (last.input_tokens or 0))
        elif head.usage and line.type == "token_usage_record":
            self.recorded = head.usage
            return self._call(line, head.usage, str(head.response_id or ""))
        elif head.model and line.type == "turn_context":
            self.model = str(head.model)
        return None

    def _call(self, line: Line, tokens: Tokens, response_id: str, is_incomplete: bool = False) -> Call | None:
        usage = tokens.usage()
        if not usage.total_tokens:
            return None
        key = call_key(response_id, usage) if response_id else _anonymous_key(self.total or tokens, tokens)
        model = str(line.payload.model or self.model)
        tier = tier_named(line.payload.service_tier) if line.payload.service_tier else self.tier
        terms = Terms(tier, self.searches, is_incomplete) if tier or self.searches or is_incomplete else None
        self.searches, at = 0, unix_seconds(line.timestamp)
        return Call(key, self.thread_id, at, model, usage, self.provider, self.forked_at > 0, terms=terms)

    def _is_own(self, line: Line) -> bool:
        """A copy is stamped with the time of the fork, but its turn ids (UUIDv7) are older than the thread's."""
        turn_id = str(line.payload.turn_id)
        is_younger = turn_id[14:15] == self.thread_id[14:15] == "7" and turn_id > self.thread_id
        return is_younger or unix_seconds(line.timestamp) > self.forked_at + _COPYING_SECONDS


def _anonymous_key(total: Tokens, last: Tokens) -> str:
    """The running total tells a call from others, and is the same in a copy."""
    return "codex-" + digest(str(astuple(total) + astuple(last)), digits=20)
