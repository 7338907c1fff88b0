"""Sessions in the order they are shown: live ones first, and subagents under their parents."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from msgspec import Struct

from compact.history.sessions import Session
from compact.reports.accounts import SessionReport

Identity = tuple[str, str]

ORDERS: dict[str, Callable[[SessionReport], Any]] = {
    "recent": lambda report: -report.session.active_at,
    "cost": lambda report: -report.totals.priced_usd,
    "context": lambda report: -report.account.context_tokens,
    "calls": lambda report: -report.totals.calls,
    "project": lambda report: (project_of(report.session).casefold(), -report.session.active_at),
}


class ListedSession(Struct, frozen=True, gc=False):
    identity: Identity
    report: SessionReport
    depth: int
    subagents: int
    is_unfolded: bool


def project_of(session: Session) -> str:
    return PurePath(session.cwd.replace("\\", "/")).name


def parent_of(session: Session) -> Identity:
    return session.parent_id, session.assistant


def arranged(
    reports: Mapping[Identity, SessionReport],
    live: Container[Identity],
    order: str = "recent",
    query: str = "",
    unfolded: Container[Identity] = (),
) -> list[ListedSession]:
    """With a query, every session that has all its words, subagents too, in one flat list."""
    rank = ORDERS[order]
    keys = sorted(reports, key=lambda key: (key not in live, rank(reports[key])))
    if words := query.casefold().split():
        return [ListedSession(key, reports[key], 0, 0, False) for key in keys if _has_all(reports[key], words)]
    tops: list[Identity] = []
    children: dict[Identity, list[Identity]] = defaultdict(list)
    for key in keys:
        parent = parent_of(reports[key].session)
        (children[parent] if parent in reports and parent != key else tops).append(key)

    def entries(level: list[Identity], depth: int) -> Iterator[ListedSession]:
        for key in level:
            yield ListedSession(key, reports[key], depth, len(children.get(key, ())), key in unfolded)
            if key in unfolded:
                yield from entries(children[key], depth + 1)

    return list(entries(tops, 0))


def family_of(reports: Mapping[Identity, SessionReport], key: Identity) -> dict[Identity, SessionReport]:
    """The session, then its subagents and theirs."""
    family: dict[Identity, SessionReport] = {}
    generation = {key: reports[key]}
    while generation:
        family |= generation
        generation = {k: r for k, r in reports.items() if parent_of(r.session) in generation and k not in family}
    return family


def _has_all(report: SessionReport, words: list[str]) -> bool:
    session = report.session
    text = f"{session.title} {session.cwd} {session.branch} {session.assistant} {report.account.model}"
    return all(word in text.casefold() or session.id.casefold().startswith(word) for word in words)
