"""Hermes: one SQLite database in its home folder, and one more for each profile."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from compact.assistants.base import Adapter, Cursor, Scan
from compact.assistants.databases import MAGIC
from compact.assistants.hermes.reader import read_state
from compact.assistants.hermes.scanner import scan_state
from compact.assistants.hermes.speech import SPEECH
from compact.history.sessions import Session
from compact.history.steps import History

_SCHEMA = re.compile(rb"CREATE TABLE sessions \(.*?parent_session_id", re.DOTALL)


def home_dir() -> Path:
    default = "~/AppData/Local/hermes" if sys.platform == "win32" else "~/.hermes"
    return Path(os.environ.get("HERMES_HOME", "").strip() or default).expanduser().absolute()


class Hermes(Adapter):
    name = "hermes"
    title = "Hermes"
    shell_variable = "HERMES_SESSION_ID"
    cuts_live = True
    recall_tool = "compact_recall"
    speech = SPEECH
    stores_live_cuts = True

    def roots(self) -> list[Path]:
        return [home_dir()]

    def is_transcript(self, path: str) -> bool:
        """Not the backups that Hermes keeps in other folders."""
        file = Path(path)
        return file.name == "state.db" and (file.parent == home_dir() or file.parent.parent == home_dir() / "profiles")

    def find(self) -> Iterator[str]:
        return (str(path) for pattern in ("state.db", "profiles/*/state.db") for path in home_dir().glob(pattern))

    def recognises(self, head: bytes) -> bool:
        return head.startswith(MAGIC) and bool(_SCHEMA.search(head))

    def scan(self, path: Path, cursor: Cursor) -> Scan:
        return scan_state(path, cursor)

    def read(self, session: Session, *, every_branch: bool = False) -> History:
        return read_state(session, every_branch=every_branch).history


ADAPTER = Hermes()
