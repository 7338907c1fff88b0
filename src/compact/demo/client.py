"""A stand-in for Claude Code: it writes and resumes transcripts in its format, with usage as a cache would give it."""

import os
import time
import uuid
from datetime import UTC, datetime
from typing import Any

import msgspec

from compact.assistants.claude import ADAPTER, config_dir
from compact.assistants.claude.tree import Tree
from compact.demo.story import Action
from compact.files import private_dir, replace_file
from compact.history.sessions import Session
from compact.history.tokens import estimated_tokens, text_tokens
from compact.ledger.cache import FIVE_MINUTES

VERSION = "2.1.358"
_FIXED_TOKENS = 16_000
_FULL_TOKENS = 165_000
_SECONDS_PER_RECORD = 7


class Client:
    def __init__(self, project: str, model: str, minutes_ago: float, parent: "Client | None" = None) -> None:
        cwd, self._model, self._parent = f"/made-up/{project}", model, parent
        self._id: str = parent.session.id if parent else str(uuid.uuid4())
        folder = private_dir(config_dir() / "projects" / cwd.replace("/", "-"))
        self._path = folder / f"{f'agent-{uuid.uuid4().hex[:8]}' if parent else self._id}.jsonl"
        self._registration = config_dir() / "sessions" / f"{os.getpid()}.json"
        self.session: Session = Session("claude", self._id, str(self._path), cwd=cwd, version=VERSION)
        self._at = time.time() - 60 * minutes_ago
        self._leaf: str | None = None
        self._prompt_tokens, self._cached_tokens, self._called_at = _FIXED_TOKENS, 0, 0.0

    def open(self) -> None:
        """From here on the session is live, and goes by the real clock."""
        replace_file(self._registration, msgspec.json.encode({"pid": os.getpid(), "sessionId": self._id}))
        self._at = float("inf")

    def close(self) -> None:
        self._registration.unlink(missing_ok=True)

    def pause(self, minutes: float) -> None:
        self._at += 60 * minutes

    @property
    def was_cut(self) -> bool:
        """Since its last call."""
        history = ADAPTER.read(self.session)
        return any(compaction.before_step == len(history.steps) for compaction in history.compactions)

    def resume(self) -> None:
        """Loads the transcript anew, with whatever was appended to it meanwhile."""
        leaf, history = Tree(self.session).leaf, ADAPTER.read(self.session)
        if leaf is None or leaf.record.uuid == self._leaf:
            return
        last = history.compactions[-1] if history.compactions else None
        kept = sum(map(estimated_tokens, history.steps[last.first_kept if last else 0 :]))
        self._leaf, self._cached_tokens = leaf.record.uuid, _FIXED_TOKENS
        self._prompt_tokens = _FIXED_TOKENS + kept + text_tokens(last.summary if last else "")

    def play(self, action: Action) -> None:
        if action.request:
            self._user(action.request, action.request)
        if self._prompt_tokens > _FULL_TOKENS:
            self._compact()
        call_id = f"toolu_{uuid.uuid4().hex[:24]}"
        blocks: list[dict[str, Any]] = [{"type": "text", "text": action.text}] if action.text else []
        if action.tool:
            blocks.append({"type": "tool_use", "id": call_id, "name": action.tool, "input": action.input})
        self._call(blocks)
        if action.tool:
            result = {"type": "tool_result", "tool_use_id": call_id, "content": action.result}
            self._user([result | {"is_error": action.is_error}], action.result)

    def _call(self, blocks: list[dict[str, Any]]) -> None:
        now, output = min(self._at, time.time()), text_tokens(str(blocks))
        read = self._cached_tokens if now - self._called_at < FIVE_MINUTES else 0
        usage = {
            "input_tokens": 3,
            "output_tokens": output,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": self._prompt_tokens - read,
        }
        message = {"id": f"msg_{uuid.uuid4().hex[:24]}", "role": "assistant", "model": self._model}
        self._write("assistant", message=message | {"content": blocks, "usage": usage})
        self._cached_tokens, self._called_at = self._prompt_tokens, now
        self._prompt_tokens += output

    def _user(self, content: object, text: str, **fields: Any) -> None:
        self._write("user", message={"role": "user", "content": content}, **fields)
        self._prompt_tokens += text_tokens(text)

    def _compact(self) -> None:
        details = {"trigger": "auto", "preTokens": self._prompt_tokens}
        last, self._leaf = self._leaf, None
        self._write("system", subtype="compact_boundary", logicalParentUuid=last, compactMetadata=details)
        self._prompt_tokens, self._cached_tokens = _FIXED_TOKENS + 4_000, _FIXED_TOKENS
        summary = "This session is being continued from a previous conversation. Several modules were read and edited."
        self._user(summary, summary, isCompactSummary=True)

    def _write(self, kind: str, **fields: Any) -> None:
        self._at += _SECONDS_PER_RECORD
        record = {
            "parentUuid": self._leaf,
            "type": kind,
            "uuid": (own := str(uuid.uuid4())),
            "timestamp": datetime.fromtimestamp(min(self._at, time.time()), UTC).isoformat(),
            "sessionId": self._id,
            "isSidechain": self._parent is not None,
            "cwd": self.session.cwd,
            "gitBranch": "main",
            "version": VERSION,
        }
        with self._path.open("ab") as file:
            file.write(msgspec.json.encode(record | fields) + b"\n")
        self._leaf = own
