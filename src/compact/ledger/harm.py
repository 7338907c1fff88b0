"""What was counted after each session's cuts. It is kept, since the transcript that it was counted from goes."""

import msgspec

from compact.history.harm import Harm
from compact.history.sessions import Session
from compact.ledger.database import Database, from_json
from compact.ledger.sessions import NUMBER, identity, touch


class Harms:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, session: Session) -> Harm | None:
        row = self._database.execute(f"SELECT harm FROM harm WHERE session = {NUMBER}", identity(session)).fetchone()
        return from_json(row[0], Harm) if row else None

    def newest_in(self, cwd: str, since: float, limit: int) -> list[Harm]:
        query = (
            "SELECT harm FROM harm JOIN sessions s ON number = session WHERE cwd = ? AND s.active_at > ? "
            "ORDER BY s.active_at DESC LIMIT ?"
        )
        return [from_json(harm, Harm) for (harm,) in self._database.execute(query, (cwd, since, limit))]

    def counted_at(self) -> dict[int, float]:
        """By a session's number, when it had last been active as it was counted."""
        return dict(self._database.execute("SELECT session, active_at FROM harm"))

    def save(self, session: Session, active_at: float, harm: Harm) -> None:
        with self._database.writing() as connection:
            row = touch(self._database, session), active_at, msgspec.json.encode(harm).decode()
            connection.execute("REPLACE INTO harm VALUES (?, ?, ?)", row)
