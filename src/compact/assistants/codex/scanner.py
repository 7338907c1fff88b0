"""The quick pass over a rollout: calls, compactions and a title, with all content skipped."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compact.assistants.base import Cursor, Scan
from compact.assistants.codex.limits import limits_in
from compact.assistants.codex.prefix_changes import Changes
from compact.assistants.codex.records import CHECKPOINT, ITEM, LINE, META, Line, Meta, Meter, note_of, payload_of
from compact.assistants.codex.rollouts import thread_id_of, uncompressed
from compact.assistants.codex.speech import SPEECH
from compact.assistants.jsonl import Records, unix_seconds
from compact.history.limits import Limit
from compact.history.refs import digest
from compact.history.sessions import Call, NativeCompaction, Session, title_from
from compact.history.usage import Usage
from compact.wire.response_items import messages_of


class _Memory(Struct, array_like=True):
    """What one pass hands to the next."""

    meter: Meter
    has_meta: bool = False
    needs_title: bool = True
    prompt_tokens: int = 0
    has_answered: bool = False
    """The model has, since the last turn ended."""
    changes: Changes = msgspec.field(default_factory=Changes)


def scan_file(path: Path, cursor: Cursor) -> Scan:
    with uncompressed(path) as plain:
        return _Scanner(path, Records(plain, LINE, cursor)).run()


class _Scanner:
    def __init__(self, path: Path, lines: Records[Line]) -> None:
        self.path, self.lines = path, lines
        fresh = _Memory(Meter(thread_id_of(path)))
        self.memory = msgspec.msgpack.decode(lines.state, type=_Memory) if lines.state else fresh
        self.meta, self.title, self.window_tokens = Meta(), "", 0
        self.calls: list[Call] = []
        self.limits: list[Limit] = []
        self.compactions: list[NativeCompaction] = []

    def run(self) -> Scan:
        memory, meter = self.memory, self.memory.meter
        newest: Line | None = None
        for line in self.lines:
            kind, head = line.type, line.payload
            if head.info:
                self.window_tokens = head.info.model_context_window or 0
            call = meter.call_in(line)
            memory.changes.take(line)
            # A copied history has its origin's readings under the time of the fork.
            if head.rate_limits and not meter.forked_at:
                self.limits += limits_in(head.rate_limits, unix_seconds(line.timestamp))
            if call:
                self.calls.append(replace(call, change=memory.changes.before(call.usage)))
                memory.prompt_tokens, newest = call.usage.prompt_tokens, line
            elif kind == "response_item":
                newest = line
                if head.role == "user":
                    self._end_turn(line)
                memory.has_answered |= head.role == "assistant" or head.type in ("function_call", "custom_tool_call")
                if memory.needs_title and not meter.forked_at and head.role == "user":
                    self._take_title()
            elif kind == "event_msg" and head.type != "token_count":
                newest = line
                if head.type == "task_complete":
                    self._end_turn(line)
                elif head.type == "thread_name_updated" and head.thread_name:
                    self.title, memory.needs_title = title_from(str(head.thread_name)), False
            elif kind == "session_meta" and not memory.has_meta:
                newest = line
                self._take_meta(line)
            elif kind == "compacted" and not meter.forked_at:
                self._take_checkpoint(line)
        return Scan(
            self.lines.cursor(msgspec.msgpack.encode(memory)),
            [self._session(unix_seconds(newest.timestamp) if newest else 0)] if newest or self.window_tokens else [],
            self.calls,
            self.compactions,
            self.lines.skipped_lines,
            self.lines.from_start,
            self.limits,
        )

    def _end_turn(self, line: Line) -> None:
        """If no call has been reported in all the rollout, the turn counts as one of unknown cost."""
        memory, meter = self.memory, self.memory.meter
        if memory.has_answered and not memory.prompt_tokens and not meter.forked_at:
            key = f"codex-{digest(meter.thread_id, str(line.timestamp), digits=20)}"
            self.calls.append(Call(key, meter.thread_id, unix_seconds(line.timestamp), meter.model, Usage()))
        memory.has_answered = False

    def _take_meta(self, line: Line) -> None:
        """Later ones repeat it, or belong to a copied history."""
        self.meta, self.memory.has_meta = payload_of(self.lines.line, META) or self.meta, True
        self.memory.meter.open(self.meta, line)
        self.title = title_from(self.meta.agent_path or "")
        continues_thread = self.meta.history_base and "_" in self.path.name
        self.memory.needs_title = not (continues_thread or self.title)

    def _take_title(self) -> None:
        messages = messages_of(payload_of(self.lines.line, ITEM) or {}, SPEECH)
        self.title = title_from(next((message.text for message in messages if message.origin != "harness"), ""))
        self.memory.needs_title = not self.title

    def _take_checkpoint(self, line: Line) -> None:
        checkpoint = payload_of(self.lines.line, CHECKPOINT)
        if checkpoint and not note_of(checkpoint):
            thread_id, at = self.memory.meter.thread_id, unix_seconds(line.timestamp)
            key = digest(thread_id, str(line.timestamp), str(self.memory.prompt_tokens), digits=20)
            self.compactions.append(NativeCompaction(key, thread_id, at, self.memory.prompt_tokens))
            if not checkpoint.message and not self.memory.meter.recorded:
                # The provider wrote the summary, in a call that older clients do not record.
                self.calls.append(Call(f"summary-{key}", thread_id, at, self.memory.meter.model, Usage(), aside=True))

    def _session(self, active_at: float) -> Session:
        meta = self.meta
        return Session(
            "codex",
            self.memory.meter.thread_id,
            str(self.path),
            meta.parent_id,
            meta.cwd or "",
            self.title,
            str((meta.git or {}).get("branch") or ""),
            meta.cli_version or "",
            active_at,
            window_tokens=self.window_tokens,
        )
