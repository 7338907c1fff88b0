"""The quick pass over a transcript: calls, compactions and a title, with all content skipped."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from compact.assistants.base import Cursor, Scan
from compact.assistants.claude.records import SYNTHETIC_MODEL, ApiMessage, Block, BoundaryDetails, Record, subagent_id
from compact.assistants.claude.reused_ids import Part, is_next_answer
from compact.assistants.claude.speech import messages_of
from compact.assistants.claude.summaries import parts_of_ours
from compact.assistants.jsonl import Records, decoded, unix_seconds
from compact.history.cuts import marked_cut_id
from compact.history.sessions import Call, NativeCompaction, Session, message_key, title_from
from compact.history.usage import Usage
from compact.wire.anthropic_usage import ApiUsage


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: ApiUsage | None = None
    content: msgspec.Raw = msgspec.Raw()
    stop_reason: Any = ""


class _Progress(Struct, rename="camel", gc=False):
    agent_id: str | None = None
    message: "_Line | str | None" = None


class _Line(Struct, rename="camel", gc=False):
    type: str = ""
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: Any = None
    session_id: str | None = None
    request_id: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    cwd: str | None = None
    git_branch: str | None = None
    version: Any = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    is_compact_summary: bool | None = None
    is_meta: bool | None = None
    origin: Any = None
    ai_title: str | None = None
    custom_title: str | None = None
    message: _Message | str | None = None
    data: _Progress | str | list[Any] | None = None
    compact_metadata: BoundaryDetails | None = None
    compact_cli: Any = None


class _Sighting(Struct, array_like=True, gc=False):
    """A call, over the several lines that repeat its usage."""

    key: str
    session_id: str
    timestamp: Any
    model: str | None
    usage: ApiUsage | None
    copied: bool
    request_id: str | None
    user_lines: int = 0
    """How many the transcript had at its last line."""
    is_streaming: bool = False
    content_bytes: int = 0
    changes_tools: bool = False

    def calls(self) -> list[Call]:
        used = self.usage or _NO_USAGE
        usage, at = used.usage(), unix_seconds(self.timestamp)
        most_bytes = _FRAME_BYTES + _MOST_BYTES_A_TOKEN * usage.output_tokens
        terms = used.terms(is_incomplete=self.is_streaming and self.content_bytes > most_bytes)
        call = Call(
            self.key, self.session_id, at, self.model or "", usage, "", self.copied, self.changes_tools, False, terms
        )
        return [*used.beside(call), call] if used.iterations and len(used.iterations) > 1 else [call]


class _Memory(Struct, array_like=True):
    """What one pass hands to the next."""

    title_ranks: dict[str, int] = {}
    tokens_before: int = 0
    sidechain_roots: dict[str, str] = {}
    """Version 1.0 writes subagents into their parent's file, with no id but that of their first record."""
    user_lines: int = 0
    newest: _Sighting | None = None
    """More of its lines may follow."""


_NO_USAGE = ApiUsage()
_FRAME_BYTES, _MOST_BYTES_A_TOKEN = 200, 30
"""Content that is longer than its output count allows was written with the count from the stream's start."""
_LINE = msgspec.json.Decoder(_Line)
_FROM_PROMPT, _FROM_MODEL, _FROM_USER = 1, 2, 3
_CONTENT = msgspec.json.Decoder(str | list[Block])


def scan_file(path: Path, cursor: Cursor) -> Scan:
    return _Scanner(path, cursor).run()


def _counted(usage: ApiUsage | None) -> Usage:
    return (usage or _NO_USAGE).counted()


def _is_next(sighting: _Sighting, line: _Line, message: _Message) -> bool:
    before = Part(sighting.request_id, (sighting.usage or _NO_USAGE).usage().prompt_tokens, sighting.is_streaming)
    after = Part(line.request_id, (message.usage or _NO_USAGE).usage().prompt_tokens, message.stop_reason is None)
    return is_next_answer(message.id or "", before, after)


def _with_content(line: _Line) -> Record:
    content = decoded(line.message.content, _CONTENT) if isinstance(line.message, _Message) else None
    return Record(is_meta=line.is_meta, origin=line.origin, message=ApiMessage(content=content or ""))


class _Scanner:
    def __init__(self, path: Path, cursor: Cursor) -> None:
        self.path, self.stem = str(path), path.stem
        self.is_agent_file = self.stem.startswith("agent-")
        self.lines = Records(path, _LINE, cursor)
        self.memory = msgspec.msgpack.decode(self.lines.state, type=_Memory) if self.lines.state else _Memory()
        self.sightings: list[_Sighting] = []
        self.by_key = {newest.key: newest} if (newest := self.memory.newest) else {}
        self.unrecorded: list[Call] = []
        self.compactions: list[NativeCompaction] = []
        self.last_lines: dict[str, _Line] = {}
        self.folders: dict[str, str] = {}
        self.titles: dict[str, str] = {}

    def run(self) -> Scan:
        is_titled, memory = False, self.memory
        for line in self.lines.in_bulk():
            kind = line.type
            memory.user_lines += kind == "user"
            if kind == "user" and is_titled and not (line.is_sidechain or line.is_compact_summary or line.compact_cli):
                # Most lines are results, which only show that the session is active.
                self.last_lines[self.stem] = line
            elif kind in ("assistant", "user"):
                if line.compact_cli is None:
                    self._take_turn(line)
                    is_titled = is_titled or self.stem in self.memory.title_ranks
            elif kind == "progress":
                self._take_progress(line)
            elif line.compact_metadata:
                self.memory.tokens_before = line.compact_metadata.pre_tokens or 0
            elif title := line.custom_title or line.ai_title:
                self._offer_title(self.stem, title, _FROM_USER if line.custom_title else _FROM_MODEL)
        memory.newest = self.sightings[-1] if self.sightings else memory.newest
        return Scan(
            self.lines.cursor(msgspec.msgpack.encode(self.memory)),
            self._sessions(),
            [call for sighting in self.sightings for call in sighting.calls()] + self.unrecorded,
            self.compactions,
            self.lines.skipped_lines,
            self.lines.from_start,
        )

    def _take_turn(self, line: _Line) -> None:
        session_id = self._subagent(line) if line.is_sidechain or self.is_agent_file else self.stem
        self.last_lines[session_id] = line
        if session_id not in self.folders:
            self.folders[session_id] = line.cwd or ""
        if line.type == "assistant":
            # A fork, or a resume in version 1.0, begins with a copy of another session.
            made_in = line.request_session_id or line.session_id or self.stem
            self._take_call(line, session_id, bool(line.forked_from) or (session_id == self.stem != made_in))
        elif line.is_compact_summary:
            if not (marked_cut_id(summary := _with_content(line).text) or parts_of_ours(summary)):
                at = unix_seconds(line.timestamp)
                self.compactions.append(NativeCompaction(line.uuid or "", session_id, at, self.memory.tokens_before))
                # The client does not record the call that wrote its summary.
                self.unrecorded.append(Call(f"summary-{line.uuid}", session_id, at, "", Usage(), aside=True))
        elif session_id not in self.memory.title_ranks:
            requests = (m.text for m in messages_of(_with_content(line), 0) if m.origin != "harness")
            self._offer_title(session_id, next(requests, ""), _FROM_PROMPT)

    def _take_progress(self, line: _Line) -> None:
        """Progress records may hold the only trace of a subagent's call."""
        if isinstance(line.data, _Progress) and isinstance(inner := line.data.message, _Line):
            session_id = subagent_id(line.data.agent_id or "unnamed", line.session_id or self.stem)
            if inner.type == "assistant":
                self.last_lines[session_id] = line
                self._take_call(inner, session_id, copied=True)

    def _take_call(self, line: _Line, session_id: str, copied: bool) -> None:
        message = line.message
        if not isinstance(message, _Message) or message.model == SYNTHETIC_MODEL:
            return
        key = message_key(message.id or line.uuid or f"{self.stem}@{line.timestamp}", line.request_id)
        sighting = self.by_key.get(key)
        if sighting is None or (sighting.user_lines != self.memory.user_lines and _is_next(sighting, line, message)):
            sighting = _Sighting(key, session_id, line.timestamp, message.model, message.usage, copied, line.request_id)
            self.by_key[key] = sighting
            self.sightings.append(sighting)
        else:
            if sighting is self.memory.newest:
                self.memory.newest = None
                self.sightings.append(sighting)
            is_fuller = message.usage != sighting.usage and (
                _counted(message.usage).total_tokens >= _counted(sighting.usage).total_tokens
            )
            sighting.usage = message.usage if is_fuller else sighting.usage
        sighting.user_lines, sighting.is_streaming = self.memory.user_lines, message.stop_reason is None
        sighting.content_bytes = max(sighting.content_bytes, len(message.content))
        # A search for tools loads those it finds. Its call is a short record.
        if len(message.content) < 600 and b'"ToolSearch"' in bytes(message.content):
            sighting.changes_tools = True

    def _subagent(self, line: _Line) -> str:
        agent = self.stem.removeprefix("agent-") if self.is_agent_file else line.agent_id
        if not agent:
            roots, own = self.memory.sidechain_roots, (line.uuid or "")[:8]
            agent = roots[own] = roots.get((line.parent_uuid or "")[:8], own)
        return subagent_id(agent, line.session_id or self.stem)

    def _offer_title(self, session_id: str, text: str, rank: int) -> None:
        if text.strip() and rank >= self.memory.title_ranks.get(session_id, 0):
            self.memory.title_ranks[session_id], self.titles[session_id] = rank, title_from(text)

    def _sessions(self) -> list[Session]:
        sessions = []
        for session_id, last in self.last_lines.items():
            is_secondhand = last.type == "progress"
            sessions.append(
                Session(
                    "claude",
                    session_id,
                    "" if is_secondhand else self.path,
                    "" if session_id == self.stem else (last.session_id or "") if self.is_agent_file else self.stem,
                    self.folders.get(session_id) or last.cwd or "",
                    self.titles.pop(session_id, ""),
                    last.git_branch or "",
                    str(last.version or ""),
                    unix_seconds(last.timestamp),
                )
            )
        if self.titles and not self.lines.from_start:
            sessions.append(Session("claude", self.stem, self.path, title=self.titles[self.stem]))
        return sessions
