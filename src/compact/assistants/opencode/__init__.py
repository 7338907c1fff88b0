"""OpenCode: one SQLite database for all sessions, and any file that `opencode export` wrote."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from compact.assistants.base import Adapter, Caller, Cursor, Header, Scan
from compact.assistants.databases import MAGIC
from compact.assistants.opencode.reader import history_of
from compact.assistants.opencode.scanner import scan_database, scan_export
from compact.assistants.opencode.speech import SPEECH
from compact.assistants.opencode.storage import load_export, open_store
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History

_HEAD_BYTES = 2**18
_EXPORT = re.compile(rb'[^{]*\{\s*"(?:info"\s*:\s*\{|messages"\s*:\s*\[\s*\{\s*"info").*"ses_', re.DOTALL)
_SCHEMA = re.compile(rb"CREATE TABLE [`\"]?(?:part|session_message)[`\"]? ?\(")
_DATABASE_NAME = re.compile(r"opencode(-[\w.-]+)?\.db")
_NOT_EXPORTS = re.compile(r"(.*auth|account|(msg|prt)_\w+)\.json")
"""Credentials, and the many small files of versions before the database."""
_CHECKOUTS = ("bin", "repos", "snapshot", "worktree")


def data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser().absolute() / "opencode"


class OpenCode(Adapter):
    name = "opencode"
    title = "OpenCode"
    shell_variable = "OPENCODE"
    cuts_live = True
    recall_tool = "compact_recall"
    speech = SPEECH

    def roots(self) -> list[Path]:
        chosen = _chosen_database()
        return [data_dir(), *([chosen.parent] if chosen and not chosen.is_relative_to(data_dir()) else [])]

    def is_transcript(self, path: str) -> bool:
        file = Path(path)
        if file == _chosen_database():
            return True
        if not file.is_relative_to(data_dir()) or file.relative_to(data_dir()).parts[0] in _CHECKOUTS:
            return False
        return bool(_DATABASE_NAME.fullmatch(file.name)) or (
            file.suffix.lower() == ".json" and not _NOT_EXPORTS.fullmatch(file.name)
        )

    def find(self) -> Iterator[str]:
        top = str(data_dir())
        for folder, folders, names in os.walk(top):
            if folder == top:
                folders[:] = set(folders).difference(_CHECKOUTS)
            yield from filter(self.is_transcript, (f"{folder}{os.sep}{name}" for name in names))
        if (chosen := _chosen_database()) and not chosen.is_relative_to(top) and chosen.is_file():
            yield str(chosen)

    def recognises(self, head: bytes) -> bool:
        return bool(_SCHEMA.search(head) if head.startswith(MAGIC) else _EXPORT.match(head))

    def scan(self, path: Path, cursor: Cursor) -> Scan:
        if _is_database(path):
            return scan_database(path, cursor)
        with path.open("rb") as file:
            return scan_export(path, cursor) if _EXPORT.match(file.read(_HEAD_BYTES)) else Scan(Cursor())

    def read(self, session: Session, *, every_branch: bool = False) -> History:
        path = Path(session.path)
        if _is_database(path):
            with open_store(path) as store:
                conversation = next(reversed(store.conversations(session.id)), None)
        else:
            conversation = load_export(path)
        if conversation is None:
            raise CompactError(f"{path} no longer holds the session {session.id}.")
        return history_of(conversation, session, every_branch=every_branch)

    def transcript_of(self, session_id: str) -> Path | None:
        return database_of(session_id)

    def caller(self, header: Header, id_in: Header) -> Caller | None:
        session = Session(self.name, id_in("X-Opencode-Session-Id"), "", id_in("X-Parent-Session-Id"))
        return Caller(session) if session.id else None


def database_of(session_id: str) -> Path:
    """Each release channel of OpenCode has a database of its own."""
    for path in [chosen] if (chosen := _chosen_database()) else sorted(data_dir().glob("opencode*.db"), reverse=True):
        with open_store(path) as store:
            if store.conversations(session_id, math.inf):
                return path
    raise CompactError(f"No database in {data_dir()} holds the session {session_id}.")


def _chosen_database() -> Path | None:
    name = os.environ.get("OPENCODE_DB")
    return data_dir() / name if name and name != ":memory:" else None


def _is_database(path: Path) -> bool:
    # By name first: closing a file drops the locks that this process's connections hold on it.
    if path.suffix == ".db":
        return True
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


ADAPTER = OpenCode()
