"""Sessions, their calls and the assistants' own compactions. They stay when their transcripts go."""

import math
import time
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from compact.history.sessions import PROXIED, Call, NativeCompaction, Session
from compact.history.usage import Usage
from compact.ledger.calls import save_calls, terms_in
from compact.ledger.database import Database, from_json
from compact.ledger.duplicates import KeepsIds, Seen, pair_twins

BATCH_CALLS = 1_000

_FIELDS = Session.__struct_fields__
_COUNTERS = Usage.__struct_fields__

_SAVE_SESSION = f"""
    INSERT INTO sessions ({", ".join(_FIELDS)}) VALUES ({", ".join("?" * len(_FIELDS))})
    ON CONFLICT (id, assistant) DO UPDATE SET
        path = iif(excluded.path != '' AND (path = '' OR excluded.active_at >= active_at), excluded.path, path),
        parent_id = iif(parent_id = '', excluded.parent_id, parent_id),
        cwd = iif(cwd = '' OR (path = '' AND excluded.path != '' AND excluded.cwd != ''), excluded.cwd, cwd),
        title = iif(excluded.title = '', title, excluded.title),
        branch = iif(excluded.branch = '', branch, excluded.branch),
        version = iif(excluded.version = '', version, excluded.version),
        active_at = max(active_at, excluded.active_at),
        window_tokens = iif(excluded.window_tokens, excluded.window_tokens, window_tokens)
"""
_TOTAL = "{0}.input_tokens + {0}.output_tokens + {0}.cache_read_tokens + {0}.cache_write_tokens"


class SessionRow(Struct, frozen=True):
    session: Session
    number: int
    overhead_tokens: int
    """What our tools and brief add to each call from `overhead_since` on. It counts against the saving."""
    overhead_since: float
    decision: str
    """Why the policy last cut, or did not."""
    revision: int
    """Changes with anything that the session's account depends on."""
    proxied_at: float = 0
    """When the proxy last had a say in one of its requests."""


class Sessions:
    def __init__(self, database: Database, keeps_ids: KeepsIds) -> None:
        self._database, self.keeps_ids = database, keeps_ids

    def save(
        self,
        assistant: str,
        sessions: Sequence[Session],
        calls: Sequence[Call] = (),
        compactions: Sequence[NativeCompaction] = (),
    ) -> None:
        """Saving the same again changes nothing. Under one key, the call with the largest usage counts."""
        with self._database.writing() as connection:
            connection.executemany(_SAVE_SESSION, map(astuple, sessions))
            ids = {s.id for s in sessions} | {c.session_id for c in calls} | {c.session_id for c in compactions}
            # The proxy's transcripts also hold sessions of other assistants.
            owners = {session.id: session.assistant for session in sessions}
            numbers = {id: touch(self._database, Session(owners.get(id, assistant), id, "")) for id in ids}
            self._save_calls(connection, calls, numbers, Seen.BY_PROXY if assistant == PROXIED else Seen.IN_TRANSCRIPT)
            connection.executemany(
                "INSERT OR IGNORE INTO native_compactions VALUES (?, ?, ?, ?)",
                [(numbers[c.session_id], c.key, c.at, c.tokens_before) for c in compactions],
            )

    def has_any(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM sessions LIMIT 1").fetchall())

    def all(self) -> list[SessionRow]:
        """The most recently active first."""
        return self._select("1")

    def row(self, session: Session) -> SessionRow | None:
        return next(iter(self._select("id = ? AND assistant = ?", session.id, session.assistant)), None)

    def starting_with(self, prefix: str) -> list[Session]:
        return [row.session for row in self._select("instr(lower(id), lower(?)) = 1", prefix)]

    def numbered(self, number: int) -> SessionRow:
        return self._select("number = ?", number)[0]

    def revisions(self) -> dict[int, tuple[int, float]]:
        """Each session's revision and time of activity, by its number."""
        rows = self._database.execute("SELECT number, revision, active_at FROM sessions")
        return {number: (revision, active_at) for number, revision, active_at in rows}

    def held_by(self, path: str) -> list[Session]:
        return [row.session for row in self._select("path = ?", path)]

    def children(self, parent: Session) -> list[SessionRow]:
        return self._select("parent_id = ? AND assistant = ?", parent.id, parent.assistant)

    def calls(self, session: Session) -> list[Call]:
        return [call for batch in self.call_batches(session) for call in batch]

    def call_batches(self, session: Session) -> Iterator[list[Call]]:
        """In the order made."""
        return self._batches(session, with_twins=False)

    def batches_with_twins(self, session: Session) -> Iterator[list[Call]]:
        """Also the calls that the proxy saw in this session, and that are billed to a transcript's."""
        return self._batches(session, with_twins=True)

    def _batches(self, session: Session, *, with_twins: bool) -> Iterator[list[Call]]:
        # A query for each batch, since an open cursor would keep this connection from writing in between.
        query = (
            f"SELECT at, rowid, key, model, provider, changes_tools, aside, terms, change, {', '.join(_COUNTERS)} "
            f"FROM calls WHERE session = {NUMBER} AND (at, rowid) > (?, ?) "
            f"AND ({with_twins:d} OR seen != {Seen.AS_TWIN:d}) ORDER BY at, rowid LIMIT ?"
        )
        id, after = session.id, (-math.inf, 0)
        while rows := self._database.execute(query, (*identity(session), *after, BATCH_CALLS)).fetchall():
            yield [
                Call(key, id, at, model, Usage(a, b, c, d, e), provider, False, tools > 0, aside > 0, terms, change)
                for at, _, key, model, provider, tools, aside, cell, change, a, b, c, d, e in rows
                for terms in [terms_in(cell) if cell else None]
            ]
            if len(rows) < BATCH_CALLS:
                return
            after = rows[-1][:2]

    def calls_between(self, assistant: str, start: float, end: float) -> list[Call]:
        """Of all the assistant's sessions, in the order made. Only calls with usage."""
        rows = self._select("assistant = ? AND active_at >= ?", assistant, int(start))
        calls = (call for row in rows for batch in self.call_batches(row.session) for call in batch)
        return sorted((c for c in calls if start <= c.at <= end and c.usage.total_tokens), key=lambda call: call.at)

    def prompt_sizes(self, session: Session) -> tuple[Sequence[float], Sequence[int], Sequence[int]]:
        """Of the calls that epochs count: each one's time, its prompt, and how much of that was read from the cache."""
        times, prompts, cached = array("d"), array("q"), array("q")
        for at, prompt, read in self._database.execute(
            f"SELECT at, input_tokens + cache_read_tokens + cache_write_tokens, cache_read_tokens FROM calls "
            f"WHERE session = {NUMBER} AND seen != {Seen.AS_TWIN:d} AND NOT aside AND {_TOTAL.format('calls')} "
            "ORDER BY at, rowid",
            identity(session),
        ):
            times.append(at)
            prompts.append(prompt)
            cached.append(read)
        return times, prompts, cached

    def compactions(self, session: Session) -> list[NativeCompaction]:
        query = f"SELECT key, at, tokens_before FROM native_compactions WHERE session = {NUMBER} ORDER BY at"
        rows = self._database.execute(query, identity(session))
        return [NativeCompaction(key, session.id, at, tokens) for key, at, tokens in rows]

    def add_summariser_call(
        self, session: Session, model: str, provider: str, usage: Usage, *, keeps_warm: bool = False
    ) -> None:
        """Charged to the session whether or not anything came of it. A keep-warm call is stored as an aside."""
        call = msgspec.json.encode(Call("", session.id, time.time(), model, usage, provider, aside=keeps_warm)).decode()
        with self._database.writing() as connection:
            connection.execute("INSERT INTO summariser_calls VALUES (?, ?)", (touch(self._database, session), call))

    def summariser_calls(self, session: Session) -> list[Call]:
        rows = self._database.execute(f"SELECT call FROM summariser_calls WHERE session = {NUMBER}", identity(session))
        return [from_json(call, Call) for (call,) in rows]

    def overhead_steps(self, session: Session) -> dict[float, int]:
        """The steps that only served our cuts: the time of each, and the tokens that it added to the context."""
        query = f"SELECT at, tokens FROM errands WHERE session = {NUMBER}"
        return dict(self._database.execute(query, identity(session)))

    def note_overhead_steps(self, session: Session, steps: dict[float, int]) -> None:
        if new := steps and steps.items() - self.overhead_steps(session).items():
            with self._database.writing() as connection:
                number = touch(self._database, session)
                connection.executemany("REPLACE INTO errands VALUES (?, ?, ?)", [(number, *each) for each in new])

    def note_decision(self, session: Session, reason: str) -> None:
        with self._database.writing() as connection:
            number = touch(self._database, session)
            connection.execute("UPDATE sessions SET decision = ? WHERE number = ?", (reason, number))

    def note_path(self, session: Session, path: str) -> None:
        with self._database.writing() as connection:
            connection.execute("UPDATE sessions SET path = ? WHERE number = ?", (path, touch(self._database, session)))

    def note_proxied(self, session: Session, at: float) -> None:
        with self._database.writing() as connection:
            number = touch(self._database, session)
            connection.execute("UPDATE sessions SET proxied_at = ? WHERE number = ?", (at, number))

    def note_overhead(self, session: Session, tokens: int, since: float = 0) -> None:
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE sessions SET overhead_tokens = ?, overhead_since = iif(overhead_since, overhead_since, ?) "
                "WHERE number = ?",
                (tokens, since or time.time(), touch(self._database, session)),
            )

    def _save_calls(
        self, connection: Connection, calls: Sequence[Call], numbers: Mapping[str, int], seen: Seen
    ) -> None:
        save_calls(connection, calls, numbers, seen)
        pair_twins(connection, calls, self.keeps_ids)

    def _select(self, condition: str, *values: str | int) -> list[SessionRow]:
        rows: Iterable[Any] = self._database.execute(
            f"SELECT {', '.join(_FIELDS)}, {', '.join(SessionRow.__struct_fields__[1:])} FROM sessions "
            f"WHERE {condition} ORDER BY active_at DESC, number DESC",
            values,
        )
        return [SessionRow(Session(*row[: len(_FIELDS)]), *row[len(_FIELDS) :]) for row in rows]


NUMBER = "(SELECT number FROM sessions WHERE id = ? AND assistant = ?)"
"""SQL for the number of the session whose `identity` is bound to it."""


def identity(session: Session) -> tuple[str, str]:
    return session.id, session.assistant


def touch(database: Database, session: Session) -> int:
    """The session's number, after marking it as changed. A session not seen before is added."""
    update = "UPDATE sessions SET revision = revision + 1 WHERE id = ? AND assistant = ? RETURNING number"
    if rows := database.execute(update, identity(session)).fetchall():
        return int(rows[0][0])
    return database.execute(_SAVE_SESSION, astuple(session)).lastrowid or 0
