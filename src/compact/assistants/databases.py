"""Reading another program's SQLite database: no write, no new file beside it, and only the tables named."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from compact.errors import CompactError

MAGIC = b"SQLite format 3\0"


@contextmanager
def snapshot(path: Path, tables: Collection[str]) -> Iterator[sqlite3.Connection]:
    """One consistent view. These databases also hold credentials, so reading any other table is refused."""

    def authorise(action: int, table: str | None, *_: str | None) -> int:
        is_refused = action == sqlite3.SQLITE_READ and table not in tables and table != "sqlite_master"
        return sqlite3.SQLITE_DENY if is_refused else sqlite3.SQLITE_OK

    path = path.resolve()
    # Even a reader creates the log of a database that nobody has open, unless it is told that nothing will change.
    is_in_use = any(Path(f"{path}-{log}").exists() for log in ("wal", "journal"))
    try:
        address = f"{path.as_uri()}?mode=ro{'' if is_in_use else '&immutable=1'}"
        with closing(sqlite3.connect(address, uri=True, timeout=2, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="replace")
            database.set_authorizer(authorise)
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise CompactError(f"Cannot read {path}: {error}.") from error


def text_in(cell: object) -> str:
    """SQLite lets a text column hold bytes."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell or "")


def has_table(database: sqlite3.Connection, name: str) -> bool:
    found = database.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", (name,))
    return found.fetchone() is not None
