"""Results that are slow to work out, each kept with the basis it was worked out on. Losing them loses nothing."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from compact.ledger.database import Database

T = TypeVar("T")


class Derived:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, kind: str, key: str, basis: str) -> bytes | None:
        query = "SELECT value FROM derived WHERE kind = ? AND key = ? AND basis = ?"
        row = self._database.execute(query, (kind, key, basis)).fetchone()
        return row[0] if row else None

    def decoded(self, kind: str, key: str, basis: str, as_type: type[T]) -> T | None:
        """For a value stored as MessagePack. A damaged one counts as missing."""
        try:
            return msgspec.msgpack.decode(stored, type=as_type) if (stored := self.get(kind, key, basis)) else None
        except (ValueError, TypeError):
            return None

    def put(self, kind: str, entries: Iterable[tuple[str, str, bytes]]) -> None:
        """Each entry is a key, its basis and its value. On a full disk they are simply worked out again."""
        with suppress(sqlite3.OperationalError), self._database.writing() as connection:
            connection.executemany("REPLACE INTO derived VALUES (?, ?, ?, ?)", ((kind, *entry) for entry in entries))
