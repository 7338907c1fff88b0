"""Gemini CLI's two formats. The older is one JSON document; the newer is a log of operations, one to a line.

The document has the shape of the log's first line, with all messages in it.
"""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from compact.assistants.gemini.speech import SPEECH
from compact.assistants.jsonl import MAX_LINE_BYTES, decoded
from compact.history.pictures import url_of
from compact.history.usage import TokenCount, Usage

Json = dict[str, Any]
T = TypeVar("T")

FORMAT_VERSION = 1
"""Of the lines that we append."""

SUMMARY_REPLY = "Got it. Thanks for the additional context!"
"""What the client puts in the model's mouth after its own summary. Nothing else marks a compaction."""

_MAX_DOCUMENT_BYTES = 4 * MAX_LINE_BYTES


class Tokens(Struct, gc=False):
    input: TokenCount | None = 0
    """Includes what was read from the cache."""
    output: TokenCount | None = 0
    cached: TokenCount | None = 0
    thoughts: TokenCount | None = 0
    tool: TokenCount | None = 0
    """Results of the provider's own tools, which are billed as input."""

    def usage(self) -> Usage | None:
        cached = self.cached or 0
        fresh = max((self.input or 0) - cached, 0) + (self.tool or 0)
        usage = Usage(fresh, (self.output or 0) + (self.thoughts or 0), cached)
        return usage if usage.total_tokens else None


class Note(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Marks a line as ours, under the key `compactCli`."""

    version: int
    cut: str = ""
    first_kept: str = ""
    undoes: str = ""


def current_file(path: Path) -> Path:
    """A client that resumes a document goes on in a log beside it."""
    log = path.with_suffix(".jsonl")
    return log if path.suffix == ".json" and log.exists() else path


def parent_id_of(path: Path) -> str:
    """A subagent's file lies in a folder under `chats` that is named after its parent."""
    return path.parent.name if path.parent.parent.name == "chats" else ""


def project_of(path: Path) -> str:
    """Empty for old clients, which kept only a hash of it."""
    try:
        note = path.absolute().parents[2 if parent_id_of(path) else 1] / ".project_root"
        return note.read_text("utf-8-sig", errors="replace").strip()
    except (OSError, IndexError):
        return ""


def read_document(path: Path, decoder: msgspec.json.Decoder[T]) -> T | None:
    """None while it is being rewritten, or if it is broken or too large."""
    return decoded(path.read_bytes(), decoder) if path.stat().st_size <= _MAX_DOCUMENT_BYTES else None


def objects_in(value: object) -> list[Json]:
    """Content is a string, a part, or a list of either."""
    values = value if isinstance(value, list) else [value]
    return [{"text": v} if isinstance(v, str) else v for v in values if isinstance(v, str | dict)]


def text_of(content: object) -> str:
    return "".join(str(part.get("text") or "") for part in objects_in(content) if not part.get("thought"))


def images_in(content: object) -> tuple[str, ...]:
    return tuple(url_of(part) for part in objects_in(content) if "inlineData" in part or "fileData" in part)


def request_in(content: object) -> str:
    return next((said.text.strip() for said in SPEECH.messages([text_of(content)]) if said.origin == "user"), "")
