"""Stored cuts, their summaries and their refs."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from compact.history.cuts import Cut, CutState, Route, Summary
from compact.history.refs import Stub
from compact.history.sessions import Session
from compact.ledger.database import Database, from_json
from compact.ledger.duplicates import Seen
from compact.ledger.sessions import NUMBER, identity, touch


class CutRecord(Struct, frozen=True):
    id: str
    policy: str
    route: Route
    reason: str
    state: CutState
    reached: dict[CutState, float]
    """When it reached each of its states. For `consumed`, the time of the call that carried it."""
    tokens_before: int = 0
    tokens_after: int = 0
    """An estimate."""
    opens_epoch: bool = True
    removed_tokens: int = 0
    """How much smaller the first call that carried it was than it would have been."""
    first_call: str = ""
    summariser: str = ""
    blocked_seconds: float = 0
    note: str = ""
    """Why it failed, was abandoned, or was undone by something other than `undo`."""

    @property
    def is_active(self) -> bool:
        return self.state in ("applied", "consumed")

    @property
    def was_consumed(self) -> bool:
        """Also if it has been undone since."""
        return "consumed" in self.reached


class Cuts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, session: Session, record: CutRecord, cut: Cut | None, summary: Summary | None) -> None:
        number = touch(self._database, session)
        row = (record.id, number, record.state, _json(record), cut and _json(cut), summary and _json(summary))
        self._database.execute("REPLACE INTO cuts VALUES (?, ?, ?, ?, ?, ?)", row)

    def put_summary(self, summary: Summary) -> None:
        self._database.execute("UPDATE cuts SET summary = ? WHERE id = ?", (_json(summary), summary.request.id))

    def update(self, record: CutRecord) -> None:
        execute = self._database.execute
        execute("UPDATE cuts SET state = ?, record = ? WHERE id = ?", (record.state, _json(record), record.id))
        execute(
            "UPDATE sessions SET revision = revision + 1 WHERE number = (SELECT session FROM cuts WHERE id = ?)",
            (record.id,),
        )

    def add_stubs(self, session: Session, stubs: Iterable[Stub]) -> None:
        with self._database.writing() as connection:
            number = touch(self._database, session)
            rows = [(stub.ref, number, stub.step_id, stub.last_step_id) for stub in stubs]
            connection.executemany("REPLACE INTO stubs VALUES (?, ?, ?, ?)", rows)

    def of(self, session: Session) -> list[CutRecord]:
        """Oldest first."""
        query = f"SELECT record FROM cuts WHERE session = {NUMBER} ORDER BY rowid"
        rows = self._database.execute(query, identity(session))
        return [from_json(record, CutRecord) for (record,) in rows]

    def record(self, cut_id: str) -> CutRecord | None:
        return from_json(stored, CutRecord) if (stored := self._column("record", cut_id)) else None

    def cut(self, cut_id: str) -> Cut | None:
        """None until the policy has made one of its summary."""
        return from_json(stored, Cut) if (stored := self._column("cut", cut_id)) else None

    def is_prepared(self, cut_id: str) -> bool:
        """Whether the cut itself is stored, and has not ended."""
        query = "SELECT 1 FROM cuts WHERE id = ? AND cut IS NOT NULL AND state IN ('ready', 'applied', 'consumed')"
        return self._database.execute(query, (cut_id,)).fetchone() is not None

    def summary(self, cut_id: str) -> Summary | None:
        return from_json(stored, Summary) if (stored := self._column("summary", cut_id)) else None

    def unsettled_sessions(self) -> set[tuple[str, str]]:
        """The identity of each session with a cut that no call has carried yet, or that may have left the proxy."""
        query = f"""
            SELECT s.id, assistant FROM cuts JOIN sessions s ON number = session WHERE state IN ('ready', 'applied')
            OR (state = 'consumed' AND proxied_at AND json_extract(record, '$.route') = 'proxy' AND EXISTS (
                SELECT 1 FROM calls WHERE session = number AND at > proxied_at AND seen = {Seen.IN_TRANSCRIPT:d}
            ))
        """
        return set(self._database.execute(query))

    def cut_sessions(self) -> set[int]:
        """The number of each session in which a call carried a cut."""
        return {n for (n,) in self._database.execute("SELECT session FROM cuts WHERE state IN ('consumed', 'undone')")}

    def consumed_times(self) -> set[float]:
        """When each cut was first carried. A fork keeps the times of the steps that it copies."""
        return {at for (at,) in self._database.execute("SELECT json_extract(record, '$.reached.consumed') FROM cuts")}

    def interrupted_sessions(self) -> list[Session]:
        """Those with a cut that is ready to be appended, which lasts a moment unless its process is killed."""
        rows = self._database.execute(
            "SELECT DISTINCT assistant, s.id, path FROM cuts JOIN sessions s ON number = session "
            "WHERE state = 'ready' AND cut IS NOT NULL AND json_extract(record, '$.route') = 'boundary'"
        )
        return [Session(*row) for row in rows]

    def stubs(self, ref: str) -> list[tuple[Session, Stub]]:
        """The same text may have been dropped in several sessions."""
        rows = self._database.execute(
            "SELECT assistant, id, path, parent_id, step_id, last_step_id FROM stubs JOIN sessions ON number = session "
            "WHERE ref = ? ORDER BY active_at DESC",
            (ref,),
        )
        return [(Session(*row[:4]), Stub(ref, *row[4:])) for row in rows]

    def _column(self, name: str, cut_id: str) -> str | None:
        row = self._database.execute(f"SELECT {name} FROM cuts WHERE id = ?", (cut_id,)).fetchone()
        return row[0] if row else None


def _json(value: Struct) -> str:
    return msgspec.json.encode(value).decode()
