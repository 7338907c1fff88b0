"""The quick pass over a transcript: calls, compactions and a title, with all content skipped."""

from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from compact.assistants.base import Cursor, Scan
from compact.assistants.claude.calls import CallFinder, Line, Message, Progress
from compact.assistants.claude.records import ApiMessage, Block, Record, subagent_id
from compact.assistants.claude.speech import messages_of
from compact.assistants.claude.summaries import parts_of_ours
from compact.assistants.jsonl import Records, decoded, unix_seconds
from compact.history.cuts import marked_cut_id
from compact.history.sessions import Call, NativeCompaction, Session, title_from
from compact.history.usage import Usage


class _Memory(Struct, array_like=True):
    """What one pass hands to the next."""

    title_ranks: dict[str, int] = {}
    tokens_before: int = 0
    sidechain_roots: dict[str, str] = {}
    """Version 1.0 writes subagents into their parent's file, with no id but that of their first record."""
    finder: CallFinder = msgspec.field(default_factory=CallFinder)


_LINE = msgspec.json.Decoder(Line)
_FROM_PROMPT, _FROM_MODEL, _FROM_USER = 1, 2, 3
_CONTENT = msgspec.json.Decoder(str | list[Block])


def scan_file(path: Path, cursor: Cursor) -> Scan:
    return _Scanner(path, cursor).run()


def _is_copy(line: Line, session_id: str) -> bool:
    """A fork, or a resume in version 1.0, begins with a copy of another session."""
    return bool(line.forked_from) or (line.request_session_id or line.session_id or session_id) != session_id


def _with_content(line: Line) -> Record:
    content = decoded(line.message.content, _CONTENT) if isinstance(line.message, Message) else None
    return Record(is_meta=line.is_meta, origin=line.origin, message=ApiMessage(content=content or ""))


class _Scanner:
    def __init__(self, path: Path, cursor: Cursor) -> None:
        self.path, self.stem = str(path), path.stem
        self.is_agent_file = self.stem.startswith("agent-")
        self.lines = Records(path, _LINE, cursor)
        self.memory = msgspec.msgpack.decode(self.lines.state, type=_Memory) if self.lines.state else _Memory()
        self.finder = self.memory.finder
        self.unrecorded: list[Call] = []
        self.compactions: list[NativeCompaction] = []
        self.last_lines: dict[str, Line] = {}
        self.folders: dict[str, str] = {}
        self.titles: dict[str, str] = {}

    def run(self) -> Scan:
        finder, stem, last_lines, is_titled = self.finder, self.stem, self.last_lines, False
        finder.resume()
        for line in chain.from_iterable(self.lines.in_bulk()):
            kind = line.type
            if kind == "user" or kind == "assistant":
                is_plain = is_titled and not (line.is_sidechain or line.is_compact_summary or line.compact_cli)
                if kind == "user":
                    finder.user_lines += 1
                    if finder.has_thought and not line.is_sidechain:
                        finder.take_request(line)
                elif is_plain:
                    may_be_copy = line.session_id != stem or line.forked_from or line.request_session_id
                    finder.take(line, stem, _is_copy(line, stem) if may_be_copy else False)
                if is_plain:
                    last_lines[stem] = line
                elif line.compact_cli is None:
                    self._take_turn(line)
                    is_titled = not self.is_agent_file and stem in self.memory.title_ranks and stem in self.folders
            elif kind == "progress":
                if isinstance(line.data, Progress) and isinstance(line.data.message, Line):
                    self._take_progress(line, line.data.message, line.data.agent_id)
            elif line.compact_metadata:
                self.memory.tokens_before = line.compact_metadata.pre_tokens or 0
            elif title := line.custom_title or line.ai_title:
                self._offer_title(stem, title, _FROM_USER if line.custom_title else _FROM_MODEL)
        calls = finder.finish() + self.unrecorded
        return Scan(
            self.lines.cursor(msgspec.msgpack.encode(self.memory)),
            self._sessions(),
            calls,
            self.compactions,
            self.lines.skipped_lines,
            self.lines.from_start,
        )

    def _take_turn(self, line: Line) -> None:
        session_id = self._subagent(line) if line.is_sidechain or self.is_agent_file else self.stem
        self.last_lines[session_id] = line
        if session_id not in self.folders:
            self.folders[session_id] = line.cwd or ""
        if line.type == "assistant":
            is_copy = _is_copy(line, session_id) if session_id == self.stem else bool(line.forked_from)
            self.finder.take(line, session_id, is_copy)
        elif line.is_compact_summary:
            if not (marked_cut_id(summary := _with_content(line).text) or parts_of_ours(summary)):
                at = unix_seconds(line.timestamp)
                self.compactions.append(NativeCompaction(line.uuid or "", session_id, at, self.memory.tokens_before))
                # The client does not record the call that wrote its summary.
                self.unrecorded.append(Call(f"summary-{line.uuid}", session_id, at, "", Usage(), aside=True))
        elif session_id not in self.memory.title_ranks:
            requests = (m.text for m in messages_of(_with_content(line), 0) if m.origin != "harness")
            self._offer_title(session_id, next(requests, ""), _FROM_PROMPT)

    def _take_progress(self, line: Line, inner: Line, agent: str | None) -> None:
        """Progress records may hold the only trace of a subagent's call."""
        if inner.type == "assistant":
            session_id = subagent_id(agent or "unnamed", line.session_id or self.stem)
            self.last_lines[session_id] = line
            self.finder.take(inner, session_id, copied=True)

    def _subagent(self, line: Line) -> str:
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
