"""The ledger, the prices and the settings that every job of the engine works with."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from compact.engine.config import Config, load_config
from compact.errors import CompactError, LedgerSetAside
from compact.ledger import Ledger
from compact.ledger.database import is_damage
from compact.ledger.prices import PriceList
from compact.locations import ledger_file


class Engine:
    """For one thread. Another thread opens its own with `open_engine(**engine.flags)`."""

    def __init__(self, wait_seconds: float = 30, **flags: Any) -> None:
        self.flags = flags
        self.config = load_config(**flags)
        self.ledger = Ledger(ledger_file(), wait_seconds)
        self.prices = PriceList(self.config.prices, self.ledger.derived)

    def config_for(self, cwd: str | Path) -> Config:
        """With that project's own file. It is read each time, so an edit takes effect at once."""
        return load_config(cwd, **self.flags)


@contextmanager
def open_engine(wait_seconds: float = 30, **flags: Any) -> Iterator[Engine]:
    """`flags` are config keys. `wait_seconds` is how long to wait for another process that is writing the ledger."""
    engine = None
    try:
        engine = Engine(wait_seconds, **flags)
        yield engine
    except sqlite3.DatabaseError as error:
        if engine and is_damage(error):
            raise LedgerSetAside(engine.ledger.database.set_aside()) from error
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise CompactError(f"Cannot use {ledger_file()}: {error}. {_cure(error)}") from error
    except OSError as error:
        if engine:
            raise
        raise CompactError(f"Cannot open {ledger_file()}: {error.strerror}. {_CURE_FOR_DISK}") from error
    finally:
        if engine:
            engine.ledger.close()


_CURE_FOR_DISK = "Check that its folder can be written and the disk is not full, or set COMPACT_HOME to another."


def _cure(error: sqlite3.OperationalError) -> str:
    return "Another process is holding it; try again." if "locked" in str(error) else _CURE_FOR_DISK
