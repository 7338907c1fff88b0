"""The ledger, the prices and the settings that every job works with."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from compact.assistants import adapter_named, proxied
from compact.config import Config, load_config
from compact.errors import CompactError, LedgerSetAside
from compact.history.sessions import Session
from compact.history.steps import History
from compact.ledger import Ledger
from compact.ledger.database import is_damage
from compact.ledger.prices import PriceList
from compact.locations import ledger_file


class Workspace:
    """For one thread. Another thread opens its own with `open_workspace(**workspace.flags)`."""

    def __init__(self, wait_seconds: float = 30, **flags: Any) -> None:
        self.flags = flags
        self.config = load_config(**flags)
        self.ledger = Ledger(ledger_file(), wait_seconds, lambda name: adapter_named(name).keeps_response_ids)
        self.prices = PriceList(self.config.prices, self.ledger.derived)

    def config_for(self, cwd: str | Path) -> Config:
        """With that project's own file. It is read each time, so an edit takes effect at once."""
        return load_config(cwd, **self.flags)


@contextmanager
def open_workspace(wait_seconds: float = 30, **flags: Any) -> Iterator[Workspace]:
    """`flags` are config keys. `wait_seconds` is how long to wait for another process that is writing the ledger."""
    workspace = None
    try:
        workspace = Workspace(wait_seconds, **flags)
        yield workspace
    except sqlite3.DatabaseError as error:
        if workspace and is_damage(error):
            raise LedgerSetAside(workspace.ledger.database.set_aside()) from error
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise CompactError(f"Cannot use {ledger_file()}: {error}. {_cure(error)}") from error
    except OSError as error:
        if workspace:
            raise
        raise CompactError(f"Cannot open {ledger_file()}: {error.strerror}. {_CURE_FOR_DISK}") from error
    finally:
        if workspace:
            workspace.ledger.close()


_CURE_FOR_DISK = "Check that its folder can be written and the disk is not full, or set COMPACT_HOME to another."


def _cure(error: sqlite3.OperationalError) -> str:
    return "Another process is holding it; try again." if "locked" in str(error) else _CURE_FOR_DISK


def history_of(workspace: Workspace, session: Session, *, every_branch: bool = False) -> History:
    if not session.version and (row := workspace.ledger.sessions.row(session)):
        session = replace(row.session, path=session.path) if Path(session.path).is_file() else row.session
    return read_session(session, every_branch=every_branch)


def read_session(session: Session, *, every_branch: bool = False) -> History:
    """For a session as the ledger has it."""
    if not session.path and proxied.transcript_path(session.id).exists():
        return proxied.ADAPTER.read(session, every_branch=every_branch)
    try:
        return adapter_named(session.assistant).read(session, every_branch=every_branch)
    except FileNotFoundError as error:
        raise CompactError(f"The transcript of session {session.id} is gone: {session.path}") from error
    except OSError as error:
        raise CompactError(f"Cannot read {session.path}: {error.strerror}.") from error
