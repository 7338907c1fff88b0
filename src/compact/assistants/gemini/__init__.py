"""Gemini CLI: one file for each session, in `tmp/<project>/chats/` under its folder."""

import os
import re
from pathlib import Path

from compact.assistants.base import Adapter, Cursor, Scan, refuse_subagent
from compact.assistants.gemini import errors, writer
from compact.assistants.gemini.chat import Chat
from compact.assistants.gemini.processes import has_open_client
from compact.assistants.gemini.reader import read_history
from compact.assistants.gemini.records import current_file
from compact.assistants.gemini.scanner import scan_file
from compact.assistants.gemini.speech import SPEECH
from compact.errors import CannotCut
from compact.history.cuts import Cut
from compact.history.sessions import Session
from compact.history.steps import History

_SIGNATURE = re.compile(rb'"projectHash"\s*:')
_TRANSCRIPT = re.compile(r"[/\\]chats[/\\]([^/\\]+[/\\])?[^/\\]+\.jsonl?$")
_HEADER_BYTES = 1_000


def config_dir() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or "~").expanduser().absolute() / ".gemini"


class GeminiCli(Adapter):
    name = "gemini"
    title = "Gemini CLI"
    shell_variable = "GEMINI_CLI"
    speech = SPEECH
    cuts_at_boundaries = True
    keeps_missed_cuts = True

    def roots(self) -> list[Path]:
        """Inside its sandbox on macOS, the client may write only to the second."""
        return [config_dir() / "tmp", config_dir().parent / ".cache/.gemini/tmp"]

    def is_transcript(self, path: str) -> bool:
        return bool(_TRANSCRIPT.search(path))

    def recognises(self, head: bytes) -> bool:
        return bool(_SIGNATURE.search(head[:_HEADER_BYTES]))

    def scan(self, path: Path, cursor: Cursor) -> Scan:
        return scan_file(path, cursor)

    def read(self, session: Session, *, every_branch: bool = False) -> History:
        return read_history(Chat(session, every_branch=every_branch))

    def is_open(self, session: Session) -> bool | None:
        return has_open_client(current_file(Path(session.path)))

    def append_cut(self, session: Session, cut: Cut) -> None:
        self._require_ended(session)
        writer.append_cut(Chat(session), cut)

    def error_since(self, session: Session, cut_id: str) -> str:
        return errors.error_since(Path(session.path), cut_id)

    def append_undo(self, session: Session, cut_id: str) -> None:
        self._require_ended(session)
        writer.append_undo(Chat(session), cut_id)

    def _require_ended(self, session: Session) -> None:
        refuse_subagent(session)
        if self.is_open(session):
            raise CannotCut("Gemini CLI is running in this project and would not see the change. Quit it first.")


ADAPTER = GeminiCli()
