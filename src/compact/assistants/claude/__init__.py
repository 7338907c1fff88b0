"""Claude Code: one JSON-lines file for each session, under `projects/` in its config folder."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from compact.assistants.base import Adapter, Caller, Cursor, Header, Scan, refuse_subagent
from compact.assistants.claude import errors, idle_compaction, launch, writer
from compact.assistants.claude.processes import has_open_client
from compact.assistants.claude.reader import read_history
from compact.assistants.claude.records import subagent_id
from compact.assistants.claude.scanner import scan_file
from compact.assistants.claude.speech import SPEECH
from compact.assistants.claude.tree import Tree
from compact.assistants.launches import Launch
from compact.errors import CannotCut
from compact.history.cuts import Cut
from compact.history.prompts import PromptPart
from compact.history.sessions import Session
from compact.history.steps import History, Step

_SIGNATURE = re.compile(rb'"(parentUuid|leafUuid)"\s*:|"type"\s*:\s*"(queue-operation|file-history-snapshot)"')
_ASIDES = ("CRITICAL: Respond with TEXT ONLY", "Your task is to create a detailed summary", "[SUGGESTION MODE")


def config_dir() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


class ClaudeCode(Adapter):
    name = "claude"
    title = "Claude Code"
    shell_variable = "CLAUDE_CODE_SESSION_ID"
    cuts_at_boundaries = cuts_live = True
    continues_for_summaries = True
    recall_tool = "mcp__plugin_compact_compact__recall"
    min_calls_between_cuts = 3
    """It takes cuts that come closer for thrashing, and aborts the turn."""
    programs = ("claude", "claude-code")
    keeps_response_ids = True
    speech = SPEECH

    def roots(self) -> list[Path]:
        if os.environ.get("CLAUDE_CONFIG_DIR"):
            return [config_dir() / "projects"]
        # Some 1.0 releases wrote here.
        former = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser().absolute() / "claude" / "projects"
        return [config_dir() / "projects", *([former] if os.access(former, os.R_OK) else [])]

    def is_transcript(self, path: str) -> bool:
        return path.endswith(".jsonl")

    def recognises(self, head: bytes) -> bool:
        return bool(_SIGNATURE.search(head))

    def scan(self, path: Path, cursor: Cursor) -> Scan:
        return scan_file(path, cursor)

    def read(self, session: Session, *, every_branch: bool = False) -> History:
        return read_history(Tree(session), every_branch=every_branch).history

    def transcript_of(self, session_id: str) -> Path | None:
        return next(config_dir().glob(f"projects/*/{session_id}.jsonl"), None)

    def caller(self, header: Header, id_in: Header) -> Caller | None:
        session, agent = id_in("X-Claude-Code-Session-Id"), id_in("X-Claude-Code-Agent-Id")
        if session and agent:
            return Caller(Session(self.name, subagent_id(agent, session), "", session))
        return Caller(Session(self.name, session, "")) if session else None

    def is_aside(self, steps: Sequence[Step], offers_tools: bool) -> bool:
        """Its own compaction has no header to tell it by."""
        asks = (message.text for step in steps[-1:] for message in step.after)
        return any(text.startswith(_ASIDES) for text in asks) or super().is_aside(steps, offers_tools)

    def is_open(self, session: Session) -> bool | None:
        # A transcript named by its path may belong to a client with another config folder.
        homes = {config_dir(), *(folder.parent for folder in Path(session.path).parents if folder.name == "projects")}
        return has_open_client([home / "sessions" for home in homes], session)

    def idle_compaction_tokens(self, session: Session) -> int | None:
        return idle_compaction.least_tokens(session, config_dir())

    def prompt_parts(self, session: Session) -> list[PromptPart]:
        from compact.assistants.claude.prompt_parts import prompt_parts

        return prompt_parts(Path(session.path))

    def upstream(self, program: Sequence[str], arguments: Sequence[str]) -> str:
        return launch.upstream(config_dir())

    def redirected(self, program: Sequence[str], arguments: Sequence[str], upstream: str, proxy: str) -> Launch:
        return launch.redirected(config_dir(), program, arguments, upstream, proxy)

    def session_of_process(self) -> str:
        if session_id := os.environ.get("CLAUDE_CODE_SESSION_ID", ""):
            # An MCP server outlives /clear and /resume, which change the session.
            with suppress(OSError, ValueError, KeyError):
                session_id = json.loads((config_dir() / "sessions" / f"{os.getppid()}.json").read_bytes())["sessionId"]
        return session_id

    def append_cut(self, session: Session, cut: Cut) -> None:
        self._require_ended(session)
        writer.append_cut(Tree(session), cut)

    def error_since(self, session: Session, cut_id: str) -> str:
        return errors.error_since(Path(session.path), cut_id)

    def append_undo(self, session: Session, cut_id: str) -> None:
        self._require_ended(session, "Quit it first, or type /compact:undo there.")
        writer.append_undo(Tree(session), cut_id)

    def mend(self, session: Session) -> bool:
        return not self.is_open(session) and writer.mend(Tree(session))

    def _require_ended(self, session: Session, cure: str = "Quit it first.") -> None:
        refuse_subagent(session)
        if self.is_open(session):
            raise CannotCut(f"Claude Code has this session open and would not see the change. {cure}")


ADAPTER = ClaudeCode()
