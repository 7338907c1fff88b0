"""Opening, migrating and writing the ledger's file. A damaged one is set aside, never deleted."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from compact.errors import CompactError
from compact.files import private_dir
from compact.ledger.migrations import MIGRATIONS

log = logging.getLogger(__name__)


class Database:
    def __init__(self, path: Path, wait_seconds: float) -> None:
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

    def set_aside(self) -> str:
        """Closes the ledger, renames its files, and says so in a sentence."""
        self.connection.close()
        aside = f"{self.path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**6}"
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
        return f"The ledger was damaged, and is kept as {aside}. A new one is made from the transcripts."

    def _open(self, wait_seconds: float) -> None:
        private_dir(self.path.parent)
        if not self.path.exists():
            # SQLite gives its journal files the mode of this one.
            self.path.touch(mode=0o600)
        self.connection = sqlite3.connect(self.path, timeout=wait_seconds, isolation_level=None)
        if self._version() < len(MIGRATIONS):
            self._migrate()
        self.connection.execute("PRAGMA synchronous = NORMAL")
        self.connection.execute("PRAGMA cache_size = -16000")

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


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
