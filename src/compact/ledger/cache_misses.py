"""What a client said had changed when the cache missed. Its transcript does not keep that."""

from compact.history.sessions import PrefixChange, Session
from compact.ledger.database import Database
from compact.ledger.sessions import NUMBER, identity, touch


class Misses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, session: Session) -> dict[float, PrefixChange]:
        return dict(
            self._database.execute(f"SELECT at, change FROM misses WHERE session = {NUMBER}", identity(session))
        )

    def save(self, session: Session, at: float, change: PrefixChange) -> None:
        with self._database.writing() as connection:
            connection.execute("REPLACE INTO misses VALUES (?, ?, ?)", (touch(self._database, session), at, change))
