"""pi: one JSON-lines file for each session, under `sessions/` in its agent folder."""

import os
import re
from pathlib import Path

from compact.assistants.base import Adapter, Cursor, Scan
from compact.assistants.pi.reader import read_history
from compact.assistants.pi.scanner import scan_file
from compact.assistants.pi.speech import SPEECH
from compact.history.sessions import Session
from compact.history.steps import History

_HEADER = re.compile(rb'[^{]*\{[^\n{]*"type"\s*:\s*"session"')


def agent_dir() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().absolute()


class Pi(Adapter):
    name = "pi"
    title = "pi"
    shell_variable = "PI_CODING_AGENT"
    cuts_live = True
    recall_tool = "compact_recall"
    speech = SPEECH

    def roots(self) -> list[Path]:
        roots = [agent_dir() / "sessions"]
        if elsewhere := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
            roots.append(Path(elsewhere).expanduser().absolute())
        return list(dict.fromkeys(roots))

    def is_transcript(self, path: str) -> bool:
        return path.endswith(".jsonl")

    def recognises(self, head: bytes) -> bool:
        return bool(_HEADER.match(head))

    def scan(self, path: Path, cursor: Cursor) -> Scan:
        return scan_file(path, cursor)

    def read(self, session: Session, *, every_branch: bool = False) -> History:
        return read_history(session, every_branch=every_branch)


ADAPTER = Pi()
