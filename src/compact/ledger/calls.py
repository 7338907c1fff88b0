"""Stores calls so that each counts once, however many transcripts, forks and proxies saw it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from compact.history.sessions import PROXIED, Call, Terms, is_unnamed
from compact.history.usage import Usage
from compact.ledger.database import from_json
from compact.ledger.duplicates import Seen


class _Row(Struct):
    key: str
    session: int
    at: float
    model: str
    provider: str
    copied: int
    changes_tools: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int
    aside: int
    seen: int
    terms: str
    change: str

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


_COLUMNS = ", ".join(_Row.__struct_fields__)
_VALUES = f"({', '.join('?' * len(_Row.__struct_fields__))})"
_ADD = f"INSERT OR IGNORE INTO calls ({_COLUMNS}) VALUES "
_AT_ONCE = 16
_ADD_MANY = _ADD + ", ".join([_VALUES] * _AT_ONCE)


def save_calls(connection: Connection, calls: Sequence[Call], numbers: Mapping[str, int], seen: Seen) -> None:
    """Most are new, and adding those several at a time takes half as long."""
    source = int(seen)
    # sqlite3 binds an int several times faster than a bool.
    rows: list[tuple[Any, ...]] = [
        (
            c.key, numbers[c.session_id], c.at, c.model, c.provider, +c.copied, +c.changes_tools, *astuple(c.usage),
            +c.aside, source, _text_of(c.terms) if c.terms else "", c.change,
        )
        for c in calls
    ]  # fmt: skip
    for start in range(0, len(rows), _AT_ONCE):
        group = rows[start : start + _AT_ONCE]
        if len(group) == _AT_ONCE:
            added = connection.execute(_ADD_MANY, tuple(chain.from_iterable(group))).rowcount
        else:
            added = connection.executemany(_ADD + _VALUES, group).rowcount
        for row in group if added < len(group) else ():
            _merge(connection, _Row(*row))


@lru_cache(256)
def terms_in(cell: str) -> Terms:
    return from_json(cell, Terms)


@lru_cache(256)
def _text_of(terms: Terms) -> str:
    return msgspec.json.encode(terms).decode()


def _merge(connection: Connection, new: _Row) -> None:
    old = _stored(connection, new.key)
    if old and old != new:
        own_key = f"{new.key}@{new.at:.3f}" if is_unnamed(new.key) else f"{new.key}/{new.prompt_tokens}"
        if (own := _stored(connection, own_key)) or _is_another_call(old, new):
            old, new = own, replace(new, key=own_key)
    if old is None:
        connection.execute(_ADD + _VALUES, astuple(new))
    elif old != new and (merged := _merged(connection, old, new)) != old:
        connection.execute(f"UPDATE calls SET ({_COLUMNS}) = {_VALUES} WHERE key = ?", (*astuple(merged), old.key))
        for row in (old, new):
            if row.seen == Seen.BY_PROXY and row.session != merged.session:
                _keep_twin(connection, row)


def _keep_twin(connection: Connection, row: _Row) -> None:
    """An unnamed conversation has the proxy's cuts, whose saving is worked out from its calls."""
    if connection.execute(
        "SELECT 1 FROM sessions WHERE number = ? AND assistant = ?", (row.session, PROXIED)
    ).fetchall():
        connection.execute(_ADD + _VALUES, astuple(replace(row, key=f"{row.key}@twin", seen=int(Seen.AS_TWIN))))


def _stored(connection: Connection, key: str) -> _Row | None:
    row = connection.execute(f"SELECT {_COLUMNS} FROM calls WHERE key = ?", (key,)).fetchone()
    return _Row(*row) if row else None


def _is_another_call(old: _Row, new: _Row) -> bool:
    """Some gateways give every answer the same id. A copy of a call has its prompt, or no usage at all."""
    if not (old.prompt_tokens and new.prompt_tokens) or old.at == new.at:
        return False
    if {old.seen, new.seen} == {Seen.IN_TRANSCRIPT, Seen.BY_PROXY}:
        # A transcript may lack the final count that the proxy saw.
        return False
    return old.prompt_tokens != new.prompt_tokens or (is_unnamed(new.key) and not old.copied and not new.copied)


def _merged(connection: Connection, old: _Row, new: _Row) -> _Row:
    """The fuller usage counts, in the session that made the call."""
    is_reread = old.seen == new.seen and (old.session, old.at) == (new.session, new.at) and not new.copied
    is_corrected = is_reread and new.prompt_tokens not in (0, old.prompt_tokens)
    is_fuller = new.prompt_tokens + new.output_tokens >= old.prompt_tokens + old.output_tokens
    billed = new if is_fuller or is_corrected else old
    is_maker = old.copied > new.copied or (old.copied == new.copied and _is_parent(connection, new, old))
    return replace(
        old,
        session=new.session if is_maker else old.session,
        at=new.at if is_maker else old.at,
        model=old.model or new.model,
        copied=min(old.copied, new.copied),
        aside=min(old.aside, new.aside),
        seen=old.seen if old.seen == new.seen else max(old.seen, int(Seen.BY_BOTH)),
        changes_tools=max(old.changes_tools, new.changes_tools),
        terms=billed.terms if old.seen == new.seen else _told_by_either(billed, old, new),
        change=(new.change or old.change) if is_reread or new.seen == Seen.BY_PROXY else old.change or new.change,
        **_counters(billed),
    )


def _told_by_either(billed: _Row, old: _Row, new: _Row) -> str:
    """One source may know the tier, and the other the whole usage."""
    other = old if billed is new else new
    if billed.terms or not other.terms:
        return billed.terms
    terms = replace(terms_in(other.terms), is_incomplete=False)
    return "" if terms == Terms() else _text_of(terms)


def _counters(row: _Row) -> dict[str, Any]:
    return {name: getattr(row, name) for name in Usage.__struct_fields__}


def _is_parent(connection: Connection, parent: _Row, child: _Row) -> bool:
    """A side question's transcript starts with a copy of its parent's last answer."""
    query = "SELECT 1 FROM sessions WHERE number = ? AND parent_id = (SELECT id FROM sessions WHERE number = ?)"
    return parent.session != child.session and bool(
        connection.execute(query, (child.session, parent.session)).fetchall()
    )
