"""Opening, migrating and writing the ledger's file. A damaged one is set aside, never deleted."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from compact.errors import CompactError
from compact.files import private_dir, set_database_aside
from compact.ledger.migrations import MIGRATIONS

log = logging.getLogger(__name__)

T = TypeVar("T")

OLDEST_SQLITE = (3, 35, 0)
"""The first with RETURNING."""


class Database:
    connection: sqlite3.Connection

    def __init__(self, path: Path, wait_seconds: float) -> None:
        _require_recent_sqlite()
        self.path = path
        try:
            self._open(wait_seconds)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            log.warning(self.set_aside())
            self._open(wait_seconds)
        self.execute = self.connection.execute

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that holds the write lock from its start. An inner one joins the outer."""
        if self.connection.in_transaction:
            yield self.connection
            return
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            yield self.connection

    def use_cache(self, *, large: bool) -> None:
        """A large page cache speeds up storing many calls, but a watcher would slowly fill it for nothing."""
        self.connection.execute(f"PRAGMA cache_size = {-16_000 if large else -2_000}")

    def leave_file(self) -> None:
        """Goes on with a copy in memory."""
        on_disk, self.connection = self.connection, sqlite3.connect(":memory:", isolation_level=None)
        on_disk.backup(self.connection)
        on_disk.close()
        self.execute = self.connection.execute

    def set_aside(self) -> str:
        """Closes the ledger, renames its files, and says so in a sentence."""
        self.connection.close()
        if self.is_replaced():
            return "The ledger was damaged, and another process has set it aside."
        aside = set_database_aside(self.path)
        return f"The ledger was damaged, and is kept as {aside}. A new one is made from the transcripts."

    def is_replaced(self) -> bool:
        """Whether the file was set aside or deleted since it was opened. What is written to it then is lost."""
        try:
            return self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def _open(self, wait_seconds: float) -> None:
        private_dir(self.path.parent)
        if not self.path.exists():
            # SQLite gives its journal files the mode of this one.
            self.path.touch(mode=0o600)
        self._inode = self.path.stat().st_ino
        self.connection = sqlite3.connect(self.path, timeout=wait_seconds, isolation_level=None)
        self.connection.execute("PRAGMA synchronous = NORMAL")
        if self._version() < len(MIGRATIONS):
            self._migrate()

    def _version(self) -> int:
        version: int = self.connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise CompactError(f"{self.path} was written by a newer version of compact. Upgrade to read it.")
        return version

    def _migrate(self) -> None:
        from filelock import FileLock

        # Changing the journal mode does not wait for other connections, so processes take turns.
        with FileLock(f"{self.path}.lock", mode=0o600):
            self.connection.execute("PRAGMA journal_mode = WAL")
            for done in range(self._version(), len(MIGRATIONS)):
                self.connection.executescript(
                    f"BEGIN IMMEDIATE; {MIGRATIONS[done]} PRAGMA user_version = {done + 1}; COMMIT;"
                )


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        have, need = (".".join(map(str, version)) for version in (sqlite3.sqlite_version_info, OLDEST_SQLITE))
        raise CompactError(
            f"This Python has SQLite {have}, and compact needs {need} or later. "
            "Install it with a Python that brings its own: uv tool install --managed-python compact-cli"
        )


class _DamagedCell(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def from_json(cell: str, kind: type[T]) -> T:
    """SQLite notices damage to its own structures, but not to what a cell holds."""
    try:
        return msgspec.json.decode(cell, type=kind)
    except (ValueError, TypeError) as error:
        raise _DamagedCell(str(error)) from error


def is_damage(error: sqlite3.Error) -> bool:
    if str(error).startswith(("Could not decode to UTF-8", "malformed JSON")):
        return True
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
