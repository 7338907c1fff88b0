"""Stands in for an empty ledger while a first report is worked out. It saves time by not indexing the calls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter
from sqlite3 import Connection

from compact.history.limits import Limit
from compact.history.sessions import Call, NativeCompaction, Session
from compact.ledger import Ledger
from compact.ledger.calls import save_calls
from compact.ledger.database import Database
from compact.ledger.duplicates import KeepsIds, Seen
from compact.ledger.sessions import NUMBER, Sessions, identity
from compact.ledger.transcripts import Progress

_SAVES_AT_ONCE = 100
"""In one transaction. Hooks wait for each."""
_Save = tuple[str, Sequence[Session], Sequence[Call], Sequence[NativeCompaction]]


class Draft:
    """From here on the ledger is a copy in memory. It must be given no call that the proxy saw."""

    def __init__(self, ledger: Ledger) -> None:
        ledger.database.leave_file()
        ledger.sessions = self._sessions = _Sessions(ledger.database, ledger.sessions.keeps_ids)
        self._database = ledger.database
        self._progress: list[tuple[str, str, Progress]] = []
        self._limits: list[Limit] = []

    def finish(self) -> None:
        """Before the ledger is closed."""
        rows = self._database.execute("SELECT path, assistant, stamp, cursor, skipped_lines FROM transcripts")
        self._progress = [(path, assistant, Progress(*progress)) for path, assistant, *progress in rows]
        for at in ("first_at", "at"):
            columns = ", ".join(at if name == "at" else name for name in Limit._fields)
            self._limits += map(Limit._make, self._database.execute(f"SELECT {columns} FROM limits"))

    def write_to(self, ledger: Ledger) -> None:
        """How far each file was read comes last, so that a kill loses only time."""
        ledger.database.use_cache(large=True)
        saves = self._sessions.saves
        for start in range(0, len(saves), _SAVES_AT_ONCE):
            with ledger.database.writing():
                for save in saves[start : start + _SAVES_AT_ONCE]:
                    ledger.sessions.save(*save)
        with ledger.database.writing():
            ledger.limits.save(self._limits)
            read_meanwhile = ledger.transcripts.stamps()
            for path, assistant, progress in self._progress:
                if path not in read_meanwhile:
                    ledger.transcripts.save(path, assistant, progress)


class _Sessions(Sessions):
    """Only calls that share a key go into the table, where they are merged as usual."""

    def __init__(self, database: Database, keeps_ids: KeepsIds) -> None:
        super().__init__(database, keeps_ids)
        self.saves: list[_Save] = []
        self._unmerged: dict[int, dict[str, Call]] = defaultdict(dict)
        """By a session's number, and by key."""
        self._holders: dict[str, int] = {}
        """For each key, the number of the session that had it first."""

    def save(
        self,
        assistant: str,
        sessions: Sequence[Session],
        calls: Sequence[Call] = (),
        compactions: Sequence[NativeCompaction] = (),
    ) -> None:
        self.saves.append((assistant, sessions, calls, compactions))
        super().save(assistant, sessions, calls, compactions)

    def _save_calls(
        self, connection: Connection, calls: Sequence[Call], numbers: Mapping[str, int], seen: Seen
    ) -> None:
        holders, unmerged = self._holders, self._unmerged
        for session_id, run in groupby(calls, attrgetter("session_id")):
            number = numbers[session_id]
            own = unmerged[number]
            for call in run:
                if call.key not in holders:
                    holders[call.key], own[call.key] = number, call
                    continue
                if first := unmerged[holders[call.key]].pop(call.key, None):
                    save_calls(connection, [first], {first.session_id: holders[call.key]}, seen)
                save_calls(connection, [call], numbers, seen)

    def call_batches(self, session: Session) -> Iterator[list[Call]]:
        row = self._database.execute(f"SELECT {NUMBER}", identity(session)).fetchone()
        calls = [*self._unmerged[row[0]].values(), *chain.from_iterable(super().call_batches(session))]
        yield sorted(calls, key=attrgetter("at"))
