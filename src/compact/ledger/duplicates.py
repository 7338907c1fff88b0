"""A call that both the proxy and a transcript saw counts once, also where the transcript keeps no id to match."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from sqlite3 import Connection
from typing import NamedTuple

from compact.history.sessions import PROXIED, Call

_EARLIER_SECONDS = 60
_LATER_SECONDS = 900
"""A transcript may date a call by its start or by its end. The proxy dates it by its start."""


class Seen(IntEnum):
    IN_TRANSCRIPT = 0
    BY_PROXY = 1
    BY_BOTH = 2
    AS_TWIN = 3
    """The proxy's row for a call that has another. It stays, so that reading its line again adds nothing."""


class _StoredCall(NamedTuple):
    at: float
    rowid: int
    session: int
    assistant: str
    prompt_tokens: int
    output_tokens: int


_Run = tuple[_StoredCall, ...]

KeepsIds = Callable[[str], bool]
"""Whether the transcripts of the assistant with this name hold the ids of responses."""

_SELECT = """
    SELECT at, calls.rowid, session, assistant, input_tokens + cache_read_tokens + cache_write_tokens, output_tokens
    FROM calls JOIN sessions ON number = session WHERE at BETWEEN ? AND ?
"""
_BY_PROXY = f"{_SELECT} AND seen = {Seen.BY_PROXY:d}"
_IN_TRANSCRIPTS = (
    f"{_SELECT} AND seen = {Seen.IN_TRANSCRIPT:d} AND session IN (SELECT number FROM sessions WHERE active_at >= ?)"
)


def pair_twins(connection: Connection, saved: Sequence[Call], keeps_ids: KeepsIds) -> None:
    """Pairs calls of the same size and time; then, since Hermes stores only totals, runs with the same sum."""
    if not saved:
        return
    times = [call.at for call in saved]
    for runs_of in (_each_alone, _by_session):
        proxied = _stored_calls(connection, _BY_PROXY, min(times) - _LATER_SECONDS, max(times) + _EARLIER_SECONDS)
        if not proxied:
            return
        start, end = proxied[0].at - _EARLIER_SECONDS, proxied[-1].at + _LATER_SECONDS
        written = _stored_calls(connection, _IN_TRANSCRIPTS, start, end, start)
        for ours, twin in _pairs(runs_of(proxied), runs_of(written), keeps_ids):
            connection.execute("UPDATE calls SET seen = ? WHERE rowid = ?", (Seen.AS_TWIN, ours.rowid))
            # The proxy's time, because that is when its cuts count as consumed.
            connection.execute("UPDATE calls SET seen = ?, at = ? WHERE rowid = ?", (Seen.BY_BOTH, ours.at, twin.rowid))


def _stored_calls(connection: Connection, query: str, *times: float) -> list[_StoredCall]:
    return sorted(map(_StoredCall._make, connection.execute(query, times)))


def _each_alone(calls: Iterable[_StoredCall]) -> Iterable[_Run]:
    return zip(calls, strict=True)


def _by_session(calls: Iterable[_StoredCall]) -> Iterable[_Run]:
    sessions = defaultdict(list)
    for call in calls:
        sessions[call.session].append(call)
    return map(tuple, sessions.values())


def _pairs(
    proxied: Iterable[_Run], written: Iterable[_Run], keeps_ids: KeepsIds
) -> Iterator[tuple[_StoredCall, _StoredCall]]:
    by_size = defaultdict(list)
    for run in written:
        by_size[_size(run)].append(run)
    for run in proxied:
        alike = by_size[_size(run)]
        if twins := next((other for other in alike if _may_be_twins(run[0], other[0], keeps_ids)), None):
            alike.remove(twins)
            yield from zip(run, twins, strict=True)


def _size(run: _Run) -> tuple[int, int, int]:
    return len(run), sum(call.prompt_tokens for call in run), sum(call.output_tokens for call in run)


def _may_be_twins(ours: _StoredCall, theirs: _StoredCall, keeps_ids: KeepsIds) -> bool:
    is_unnamed = ours.assistant == PROXIED and not keeps_ids(theirs.assistant)
    return (is_unnamed or ours.session == theirs.session) and -_EARLIER_SECONDS <= theirs.at - ours.at <= _LATER_SECONDS
