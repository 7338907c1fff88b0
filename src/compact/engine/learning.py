"""Takes what sessions learned into their projects' wikis. A session that has not changed is not read again."""

import logging
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from compact.assistants import adapter_named
from compact.engine.intake import Intake, catch_up
from compact.engine.lookup import history_of
from compact.engine.state import Engine
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History
from compact.wiki.findings import EXTRACTION_VERSION, Finding, SessionNotes
from compact.wiki.places import birth_stamp, wiki_folder
from compact.wiki.store import Wiki

log = logging.getLogger(__name__)

MAX_DISTILLED_SESSIONS = 20
"""A first run may find months of sessions. A model is paid to read only the newest."""
_QUIET_SECONDS = 300
_MODEL_OWED = b"model owed"
"""Marks a session that was learned, but that the summariser has still to read."""


_Places = Callable[[str], tuple[Path, bool, bool]]
"""For a folder that sessions ran in: its wiki, whether to learn, and whether with a model."""


class _Due(NamedTuple):
    session: Session
    folder: Path
    revision: int
    may_distil: bool


def learn(engine: Engine, session: Session) -> int:
    """How many findings were added."""
    due = _due(engine, session, _places(engine))
    return _file(engine, [(due, _read(engine, due))]) if due else 0


def learn_all(engine: Engine, sessions: Iterable[Session], progress: Callable[[int, int], None] | None = None) -> int:
    """One commit for each wiki. What fails is logged, and does not stop the rest."""
    places = _places(engine)
    pending: list[_Due] = []
    for session in sessions:
        try:
            pending += filter(None, [_due(engine, session, places)])
        except CompactError as error:
            log.warning("%s", error)
    pending.sort(key=lambda due: due.session.active_at)
    newest = [due for due in pending if not due.session.parent_id][-MAX_DISTILLED_SESSIONS:]
    by_wiki: dict[Path, list[_Due]] = defaultdict(list)
    for due in pending:
        by_wiki[due.folder].append(due._replace(may_distil=due.may_distil and due in newest))
    added = done = 0
    for group in by_wiki.values():
        read = []
        for due in group:
            read.append((due, _read(engine, due)))
            done += 1
            if progress:
                progress(done, len(pending))
        try:
            added += _file(engine, read)
        except CompactError as error:
            log.warning("%s", error)
    return added


def learn_briefly(engine: Engine, folder: Path | None, seconds: float) -> bool:
    """For a command that reads a wiki, or all: learns from its ended sessions, with no model. False if time ran out."""
    deadline = time.monotonic() + seconds

    def stop_if_late(batch: Intake) -> None:
        if time.monotonic() > deadline and batch.done_bytes < batch.total_bytes:
            raise TimeoutError

    try:
        catch_up(engine, on_batch=stop_if_late)
    except TimeoutError:
        return False
    places, is_done = _places(engine), True
    by_wiki: dict[Path, list[tuple[_Due, _Read]]] = defaultdict(list)
    for session in (row.session for row in engine.ledger.sessions.all()):
        with suppress(CompactError):
            due = folder in (None, places(session.cwd)[0]) and _due(engine, session, places, is_hurried=True)
            if due and _has_ended(session):
                if not (is_done := time.monotonic() < deadline):
                    break
                by_wiki[due.folder].insert(0, (due, _read(engine, due, is_hurried=True)))
    for read in by_wiki.values():
        _file(engine, read)
    return is_done


def _has_ended(session: Session) -> bool:
    is_quiet = time.time() - session.active_at > _QUIET_SECONDS
    return is_quiet or adapter_named(session.assistant).is_open(session) is False


def _places(engine: Engine) -> _Places:
    @cache
    def place(cwd: str) -> tuple[Path, bool, bool]:
        settings = engine.config_for(cwd).wiki
        may_distil = settings.distil and engine.config.wiki.distil and engine.config.summariser.kind != "extractive"
        # A session that does not say where it ran belongs to no project, least of all the one that we run in.
        return wiki_folder(cwd if Path(cwd).is_absolute() else "/unknown", settings.dir), settings.learn, may_distil

    return place


def _due(engine: Engine, session: Session, places: _Places, *, is_hurried: bool = False) -> _Due | None:
    row = engine.ledger.sessions.row(session)
    session = row.session if row else session
    folder, is_wanted, may_distil = places(session.cwd)
    due = _Due(session, folder, row.revision if row else 0, may_distil and not session.parent_id)
    marked = engine.ledger.derived.get("learned", _key(session), _basis(due)) if row else None
    return (
        due if is_wanted and (marked is None or (due.may_distil and marked == _MODEL_OWED and not is_hurried)) else None
    )


class _Read(NamedTuple):
    notes: SessionNotes | None
    mark: bytes = b""
    distilled_steps: int = 0


def _read(engine: Engine, due: _Due, *, is_hurried: bool = False) -> _Read:
    from compact.policies.focus_spans import declared_spans
    from compact.wiki.extraction import extract
    from compact.wiki.listings import session_notes

    try:
        history = history_of(engine, due.session)
    except CompactError as error:
        log.debug("%s", error)
        return _Read(None)
    findings = extract(history, [(span.closed_at, span.notes) for span in declared_spans(history.steps)])
    distilled = _distil(engine, history) if due.may_distil and not is_hurried else None
    findings += distilled or []
    is_worth_a_page = findings or (history.steps and not due.session.parent_id)
    notes = session_notes(history, findings, dict(_epoch_starts(engine, history))) if is_worth_a_page else None
    if distilled is None:
        return _Read(notes, _MODEL_OWED if due.may_distil else b"")
    return _Read(notes, b"", len(history.steps))


def _distil(engine: Engine, history: History) -> list[Finding] | None:
    """A model reads each step once. None if it failed."""
    from compact.engine.summaries import charge
    from compact.engine.summarisers import summarise
    from compact.wiki.extraction import distilling
    from compact.wiki.extraction.reading import Reading

    first = int(engine.ledger.derived.get("distilled", _key(history.session), "") or 0)
    if first >= len(history.steps):
        return []
    reading = Reading(history)
    text = distilling.excerpt(reading, first)
    written = summarise(engine.config.summariser, distilling.INSTRUCTIONS, text, distilling.MAX_ANSWER_TOKENS)
    with engine.ledger.database.writing():
        charge(engine, history.session, written.attempts)
    if written.text is None:
        log.warning("Session %s was read without the summariser: %s", history.session.id, written.error)
        return None
    return distilling.believed(reading, written.text)


def _file(engine: Engine, read: list[tuple[_Due, _Read]]) -> int:
    """Sessions of one wiki. They are marked as learned only once their pages are on disk."""
    added = 0
    if notes := [result.notes for _, result in read if result.notes]:
        with Wiki(read[0][0].folder).update() as update:
            for one in notes:
                update.record(one)
        added = update.added
    derived = engine.ledger.derived
    derived.put("learned", [(_key(due.session), _basis(due), result.mark) for due, result in read])
    derived.put(
        "distilled", [(_key(due.session), "", b"%d" % r.distilled_steps) for due, r in read if r.distilled_steps]
    )
    return added


def _epoch_starts(engine: Engine, history: History) -> Iterator[tuple[int, str]]:
    """The transcript shows most cuts. Those of the proxy and some plugins are only in the ledger."""
    records = {record.id: record for record in engine.ledger.cuts.of(history.session)}
    for compaction in history.compactions:
        record = records.pop(compaction.cut_id, None)
        if record is None or record.opens_epoch:
            ours = f"after cut {compaction.cut_id}" + (f" ({record.policy})" if record else "")
            yield compaction.before_step, ours if compaction.cut_id else "after the assistant's own compaction"
    times = list(accumulate((step.at for step in history.steps), max))
    for record in records.values():
        if record.state == "consumed" and record.opens_epoch:
            yield bisect_left(times, record.reached["consumed"]), f"after cut {record.id} ({record.policy})"


def _key(session: Session) -> str:
    return f"{session.assistant} {session.id}"


def _basis(due: _Due) -> str:
    return f"{EXTRACTION_VERSION} {due.revision} {due.session.active_at} {due.folder} {birth_stamp(due.folder)}"
