"""The ledger: calls, epochs and cuts in SQLite, which several processes may use at once."""

from pathlib import Path

from compact.ledger.cache_misses import Misses
from compact.ledger.cuts import Cuts
from compact.ledger.database import Database
from compact.ledger.derived import Derived
from compact.ledger.duplicates import KeepsIds
from compact.ledger.harm import Harms
from compact.ledger.limits import Limits
from compact.ledger.sessions import Sessions
from compact.ledger.transcripts import Transcripts


class Ledger:
    """One connection, for one thread."""

    def __init__(self, path: Path, wait_seconds: float = 30, keeps_ids: KeepsIds = lambda assistant: False) -> None:
        self.database = Database(path, wait_seconds)
        self.transcripts = Transcripts(self.database)
        self.sessions = Sessions(self.database, keeps_ids)
        self.cuts = Cuts(self.database)
        self.harms = Harms(self.database)
        self.limits = Limits(self.database)
        self.misses = Misses(self.database)
        self.derived = Derived(self.database)

    def close(self) -> None:
        self.database.connection.close()
