"""The quick pass over a chat: calls, compactions and a title, with all content skipped."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from compact.assistants.base import Cursor, Scan
from compact.assistants.gemini.records import (
    SUMMARY_REPLY,
    Tokens,
    current_file,
    parent_id_of,
    project_of,
    read_document,
    request_in,
)
from compact.assistants.jsonl import Records, decoded, unix_seconds
from compact.history.sessions import Call, NativeCompaction, Session, call_key, title_from
from compact.history.usage import Usage


class _Line(Struct, rename="camel", gc=False):
    """A header, a message or a change of metadata."""

    session_id: str = ""
    summary: str | None = None
    messages: list[msgspec.Raw] | None = None
    id: str = ""
    type: str = ""
    timestamp: Any = None
    model: str | None = None
    tokens: Tokens | None = None
    content: msgspec.Raw = msgspec.Raw(b"null")
    changes: "_Line | None" = field(default=None, name="$set")
    compact_cli: Any = None


class _Memory(Struct, array_like=True):
    """What one pass hands to the next."""

    session_id: str = ""
    has_title: bool = False
    prompt_tokens: int = 0
    newest_user_checksum: int = 0
    """Tells a new summary from a copy of an earlier one."""


_LINE = msgspec.json.Decoder(_Line)
_ANY = msgspec.json.Decoder(Any)
_SUMMARY_REPLY = SUMMARY_REPLY.encode()


def scan_file(path: Path, cursor: Cursor) -> Scan:
    if path.suffix == ".json":
        document = read_document(path, _LINE)
        scan = Scan(Cursor(), skipped_lines=int(document is None), from_start=True)
        _Scanner(path, _Memory(), scan).run([document] if document else [])
        return scan
    lines = Records(path, _LINE, cursor)
    memory = msgspec.msgpack.decode(lines.state, type=_Memory) if lines.state else _Memory()
    scan = Scan(cursor, from_start=lines.from_start)
    _Scanner(path, memory, scan).run(lines)
    scan.cursor = lines.cursor(msgspec.msgpack.encode(memory))
    scan.skipped_lines += lines.skipped_lines
    return scan


class _Scanner:
    def __init__(self, path: Path, memory: _Memory, scan: Scan) -> None:
        self.path, self.memory, self.scan = path, memory, scan
        self.calls: dict[str, Call] = {}
        self.title, self.active_at = "", 0.0

    @property
    def session_id(self) -> str:
        return self.memory.session_id or self.path.stem

    def run(self, lines: Iterable[_Line]) -> None:
        for line in lines:
            if line.compact_cli is None:
                self._take(line.changes or line)
        self.scan.calls = list(self.calls.values())
        # A resume briefly makes a second file under the same id, with no request in it.
        if (self.memory.has_title or self.memory.prompt_tokens) and (self.active_at or self.title):
            self.scan.sessions = [self._session()]

    def _take(self, line: _Line) -> None:
        memory = self.memory
        memory.session_id = memory.session_id or line.session_id
        for message in line.messages or ():
            if readable := decoded(message, _LINE):
                self._take(readable)
            else:
                self.scan.skipped_lines += 1
        if line.summary:
            self.title, memory.has_title = title_from(line.summary), True
        if line.type not in ("user", "gemini"):
            return
        at = unix_seconds(line.timestamp)
        self.active_at = max(self.active_at, at)
        if line.type == "user":
            memory.newest_user_checksum = zlib.crc32(line.content)
            if not memory.has_title:
                self.title = title_from(request_in(decoded(line.content, _ANY)))
                memory.has_title = bool(self.title)
        elif line.tokens and (usage := line.tokens.usage()):
            key, memory.prompt_tokens = call_key(line.id, usage), usage.prompt_tokens
            self.calls.pop(line.id, None)
            self.calls[key] = Call(key, self.session_id, at, line.model or "", usage, "google")
        elif line.model and not memory.prompt_tokens:
            # Its usage is unknown, unless the client writes the message again with it.
            self.calls.setdefault(line.id, Call(line.id, self.session_id, at, line.model, Usage(), "google"))
        elif not line.model and _SUMMARY_REPLY in bytes(line.content):
            key = f"{self.session_id}/{memory.newest_user_checksum:x}"
            self.scan.compactions.append(NativeCompaction(key, self.session_id, at, memory.prompt_tokens))
            # The client does not record the calls that wrote its summary.
            self.calls[key] = Call(f"summary-{key}", self.session_id, at, "", Usage(), aside=True)

    def _session(self) -> Session:
        path, parent_id, cwd = str(current_file(self.path)), parent_id_of(self.path), project_of(self.path)
        return Session("gemini", self.session_id, path, parent_id, cwd, self.title, active_at=self.active_at)
