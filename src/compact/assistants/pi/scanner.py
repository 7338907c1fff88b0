"""The quick pass over a pi session: calls, compactions and a title."""

from pathlib import Path

import msgspec
from msgspec import Struct

from compact.assistants.base import Cursor, Scan
from compact.assistants.history_builder import provider_named
from compact.assistants.jsonl import Records, unix_seconds
from compact.assistants.pi.records import ENTRY, AgentMessage, Entry, messages_of, usage_of
from compact.history.refs import digest
from compact.history.sessions import Call, NativeCompaction, Session, call_key, title_from
from compact.history.usage import Usage


class _Memory(Struct, array_like=True):
    """What one pass hands to the next."""

    id: str
    cwd: str = ""
    title: str = ""
    forked_at: float = 0
    """A fork starts with copies of its origin's entries, which keep their times."""
    model: str = ""
    provider: str = ""
    """Of the newest call or choice. pi writes its own summaries with that model."""
    response_id: str | None = None


def scan_file(path: Path, cursor: Cursor) -> Scan:
    entries = Records(path, ENTRY, cursor)
    memory = _Memory(path.stem.rpartition("_")[2])
    if entries.state:
        memory = msgspec.msgpack.decode(entries.state, type=_Memory)
    scan, active_at = Scan(cursor, from_start=entries.from_start), None
    for entry in entries:
        at, message = unix_seconds(entry.timestamp), entry.message or AgentMessage()
        active_at = max(active_at or 0, at)
        if entry.type == "session":
            memory.id, memory.cwd = entry.id or memory.id, entry.cwd or ""
            memory.forked_at = at if entry.parent_session or entry.branched_from else 0
        elif entry.type == "session_info" and entry.name:
            memory.title = title_from(entry.name)
        elif entry.type == "compaction":
            key = digest("pi", str(entry.timestamp), entry.summary or "")
            scan.compactions.append(NativeCompaction(key, memory.id, at, entry.tokens_before or 0))
        elif message.role == "user" and not memory.title:
            memory.title = title_from("".join(said.text for said in messages_of(message, at) if said.origin == "user"))
        elif message.role == "assistant" and (message.usage or not message.is_unanswered):
            memory.model, memory.provider = message.answering_model, provider_named(message.provider)
            key, is_copy = _key(entry, message, usage := message.usage or Usage(), memory), at < memory.forked_at
            memory.response_id = message.response_id or memory.response_id
            scan.calls.append(Call(key, memory.id, at, memory.model, usage, memory.provider, is_copy))
        elif entry.type == "model_change":
            memory.model, memory.provider = entry.model_id or "", provider_named(entry.provider)
        if aside := _aside(entry, memory, at):
            scan.calls.append(aside)
    if active_at is not None:
        scan.sessions.append(Session("pi", memory.id, str(path), "", memory.cwd, memory.title, active_at=active_at))
    scan.cursor, scan.skipped_lines = entries.cursor(msgspec.msgpack.encode(memory)), entries.skipped_lines
    return scan


def _aside(entry: Entry, memory: _Memory, at: float) -> Call | None:
    """A summary, a call that kept the cache warm, or work of a tool or an extension, which may not name its model."""
    tokens = entry.message.tokens if entry.message and entry.message.role == "toolResult" else entry.tokens
    if not (usage := usage_of(tokens)):
        return None
    is_own_summary = entry.type in ("compaction", "branch_summary") and not entry.from_hook
    model, provider = (
        (memory.model, memory.provider) if is_own_summary else (entry.model, provider_named(entry.provider))
    )
    key = f"pi:{entry.timestamp}:{entry.id}:{usage.total_tokens}"
    return Call(key, memory.id, at, model or "", usage, provider, at < memory.forked_at, aside=True)


def _key(entry: Entry, message: AgentMessage, usage: Usage, memory: _Memory) -> str:
    """Some gateways give every answer the same id."""
    if message.response_id and message.response_id != memory.response_id:
        return call_key(message.response_id, usage)
    return f"pi:{entry.timestamp}:{message.timestamp}:{usage.prompt_tokens}:{usage.output_tokens}"
