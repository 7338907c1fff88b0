"""A call that both the proxy and a transcript saw counts once, also where the transcript keeps no id to match."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from sqlite3 import Connection

from compact.history.sessions import PROXIED, Call

_EARLIER_SECONDS = 60
_LATER_SECONDS = 900
"""A transcript may date a call by its start or by its end. The proxy dates it by its start."""

_KEEPS_IDS = ("claude", "codex")


class Seen(IntEnum):
    IN_TRANSCRIPT = 0
    BY_PROXY = 1
    BY_BOTH = 2
    AS_TWIN = 3
    """The proxy's row for a call that has another. It stays, so that reading its line again adds nothing."""


_SELECT = """
    SELECT calls.rowid, at, session, assistant, input_tokens + cache_read_tokens + cache_write_tokens, output_tokens
    FROM calls JOIN sessions ON number = session WHERE at BETWEEN ? AND ?
"""
_BY_PROXY = f"{_SELECT} AND seen = {Seen.BY_PROXY:d} ORDER BY at"
_IN_TRANSCRIPTS = (
    f"{_SELECT} AND seen = {Seen.IN_TRANSCRIPT:d} AND session IN (SELECT number FROM sessions WHERE active_at >= ?)"
)


def pair_twins(connection: Connection, saved: Sequence[Call]) -> None:
    """Pairs calls of the same size and time, in one session or where no header named the proxy's."""
    if not saved:
        return
    times = [call.at for call in saved]
    proxied = connection.execute(_BY_PROXY, (min(times) - _LATER_SECONDS, max(times) + _EARLIER_SECONDS)).fetchall()
    if not proxied:
        return
    start, end = proxied[0][1] - _EARLIER_SECONDS, proxied[-1][1] + _LATER_SECONDS
    by_size = defaultdict(list)
    for row in sorted(connection.execute(_IN_TRANSCRIPTS, (start, end, start)), key=lambda row: row[1]):
        by_size[row[4:]].append(row)
    for rowid, at, session, assistant, *size in proxied:
        for twin in (twins := by_size[tuple(size)]):
            is_near = -_EARLIER_SECONDS <= twin[1] - at <= _LATER_SECONDS
            if is_near and (twin[2] == session or (assistant == PROXIED and twin[3] not in _KEEPS_IDS)):
                twins.remove(twin)
                connection.execute("UPDATE calls SET seen = ? WHERE rowid = ?", (Seen.AS_TWIN, rowid))
                # The proxy's time, because that is when its cuts count as consumed.
                connection.execute("UPDATE calls SET seen = ?, at = ? WHERE rowid = ?", (Seen.BY_BOTH, at, twin[0]))
                break
