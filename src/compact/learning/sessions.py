"""Takes what sessions learned into their projects' wikis. A session that has not changed is not read again."""

import logging
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from compact.assistants import adapter_named
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History
from compact.ledger.sessions import SessionRow
from compact.sessions.intake import catch_up
from compact.wiki.findings import EXTRACTION_VERSION, Finding, SessionNotes
from compact.wiki.places import birth_stamp, wiki_folder
from compact.wiki.store import Wiki
from compact.workspace import Workspace, history_of

log = logging.getLogger(__name__)

MAX_DISTILLED_SESSIONS = 20
"""A first run may find months of sessions. A model is paid to read only the newest."""
_QUIET_SECONDS = 300
_MODEL_OWED = b"model owed"
"""Marks a session that was learned, but that the summariser has still to read."""


class _Place(NamedTuple):
    """Where a project's findings go, and how they are made."""

    folder: Path
    learns: bool
    distils: bool


class _Due(NamedTuple):
    row: SessionRow
    folder: Path
    distils: bool


class _Read(NamedTuple):
    due: _Due
    notes: SessionNotes | None = None
    distilled_steps: int | None = None
    """How many steps the summariser has now read, if it did its part."""


def learn(workspace: Workspace, session: Session) -> int:
    """How many findings were added."""
    row = _row_of(workspace, session)
    due = _due(workspace, row, _place(workspace, row.session.cwd))
    return _file(workspace, [_read(workspace, due)]) if due else 0


def learn_all(
    workspace: Workspace, sessions: Iterable[Session], progress: Callable[[int, int], None] | None = None
) -> int:
    """One commit for each wiki. What fails is logged, and does not stop the rest."""
    rows = sorted((_row_of(workspace, session) for session in sessions), key=lambda row: row.session.active_at)
    newest = [row for row in rows if not row.session.parent_id][-MAX_DISTILLED_SESSIONS:]
    by_wiki: dict[Path, list[_Due]] = defaultdict(list)
    for row, place in _placed(workspace, rows):
        if due := _due(workspace, row, place._replace(distils=place.distils and row in newest)):
            by_wiki[place.folder].append(due)
    added, done, total = 0, 0, sum(map(len, by_wiki.values()))
    for group in by_wiki.values():
        try:
            added += _file(workspace, [_read(workspace, due) for due in group])
        except CompactError as error:
            log.warning("%s", error)
        done += len(group)
        if progress:
            progress(done, total)
    return added


def learn_briefly(workspace: Workspace, folder: Path | None, seconds: float) -> bool:
    """Before one wiki, or all, is read: learns from ended sessions, with no model. False if the time ran out."""
    deadline = time.monotonic() + seconds

    def is_late() -> bool:
        return time.monotonic() > deadline

    catch_up(workspace, is_late=is_late)
    by_wiki: dict[Path, list[_Read]] = defaultdict(list)
    is_done = not is_late()
    for row, place in _placed(workspace, workspace.ledger.sessions.all() if is_done else (), is_quiet=True):
        if folder in (None, place.folder) and _due(workspace, row, place._replace(distils=False)) and _has_ended(row):
            if not (is_done := not is_late()):
                break
            due = _Due(row, place.folder, place.distils and not row.session.parent_id)
            by_wiki[place.folder].insert(0, _read(workspace, due, may_wait=False))
    for read in by_wiki.values():
        _file(workspace, read)
    return is_done


def _row_of(workspace: Workspace, session: Session) -> SessionRow:
    if row := workspace.ledger.sessions.row(session):
        return row
    raise CompactError(f"Session {session.id} is not in the ledger.")


def _has_ended(row: SessionRow) -> bool:
    is_quiet = time.time() - row.session.active_at > _QUIET_SECONDS
    return is_quiet or adapter_named(row.session.assistant).is_open(row.session) is False


def _place(workspace: Workspace, cwd: str) -> _Place:
    settings = workspace.config_for(cwd).wiki
    # A project's file can switch the model off, but not on.
    distils = settings.distil and workspace.config.wiki.distil and workspace.config.summariser.kind != "extractive"
    # A session that does not say where it ran belongs to no project, least of all to the one that we run in.
    return _Place(wiki_folder(cwd if Path(cwd).is_absolute() else "/unknown", settings.dir), settings.learn, distils)


def _placed(
    workspace: Workspace, rows: Iterable[SessionRow], *, is_quiet: bool = False
) -> Iterator[tuple[SessionRow, _Place]]:
    """Leaves out the projects whose settings cannot be read."""

    @cache
    def place_of(cwd: str) -> _Place | None:
        try:
            return _place(workspace, cwd)
        except CompactError as error:
            log.log(logging.DEBUG if is_quiet else logging.WARNING, "%s", error)
            return None

    return ((row, place) for row in rows if (place := place_of(row.session.cwd)))


def _due(workspace: Workspace, row: SessionRow, place: _Place) -> _Due | None:
    due = _Due(row, place.folder, place.distils and not row.session.parent_id)
    mark = workspace.ledger.derived.get("learned", _key(row.session), _basis(due))
    return due if place.learns and (mark is None or (due.distils and mark == _MODEL_OWED)) else None


def _read(workspace: Workspace, due: _Due, *, may_wait: bool = True) -> _Read:
    from compact.policies import every_guidance
    from compact.wiki.extraction import extract
    from compact.wiki.listings import session_notes

    try:
        history = history_of(workspace, due.row.session)
        findings = extract(history, [each for guidance in every_guidance() for each in guidance.lessons(history.steps)])
    except CompactError as error:
        log.debug("Nothing to learn from: %s", error)
        return _Read(due)
    except Exception as error:
        # One odd transcript must not stop the others.
        log.warning("Session %s could not be read for the wiki: %r", due.row.session.id, error)
        return _Read(due)
    distilled = _distil(workspace, history) if due.distils and may_wait else None
    findings += distilled or []
    is_worth_a_page = findings or (history.steps and not history.session.parent_id)
    notes = session_notes(history, findings, dict(_epoch_starts(workspace, history))) if is_worth_a_page else None
    return _Read(due, notes, None if distilled is None else len(history.steps))


def _distil(workspace: Workspace, history: History) -> list[Finding] | None:
    """A model reads each step once. None if it failed."""
    from compact.cutting.summaries import charge
    from compact.cutting.summarisers import summarise
    from compact.wiki.extraction import distillation
    from compact.wiki.extraction.dialogue import Dialogue

    first = int(workspace.ledger.derived.get("distilled", _key(history.session), "") or 0)
    if first >= len(history.steps):
        return []
    reading = Dialogue(history)
    text = distillation.excerpt(reading, first)
    written = summarise(workspace.config.summariser, distillation.INSTRUCTIONS, text, distillation.MAX_ANSWER_TOKENS)
    with workspace.ledger.database.writing():
        charge(workspace, history.session, written.attempts)
    if written.text is None:
        log.warning("Session %s was read without the summariser: %s", history.session.id, written.error)
        return None
    return distillation.believed(reading, written.text)


def _file(workspace: Workspace, sessions: list[_Read]) -> int:
    """They share one wiki, and are marked as learned only once their pages are on disk."""
    added = 0
    if any(read.notes for read in sessions):
        with Wiki(sessions[0].due.folder).update() as update:
            for notes in filter(None, (read.notes for read in sessions)):
                update.record(notes)
        added = update.added
    marks, distilled = [], []
    for due, _, steps in sessions:
        marks.append((_key(due.row.session), _basis(due), _MODEL_OWED if due.distils and steps is None else b""))
        distilled += [(_key(due.row.session), "", b"%d" % steps)] if steps else []
    workspace.ledger.derived.put("learned", marks)
    workspace.ledger.derived.put("distilled", distilled)
    return added


def _epoch_starts(workspace: Workspace, history: History) -> Iterator[tuple[int, str]]:
    """The transcript shows most cuts. Those of the proxy and of some plugins are only in the ledger."""
    records = {record.id: record for record in workspace.ledger.cuts.of(history.session)}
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
    return f"{EXTRACTION_VERSION} {due.row.revision} {due.row.session.active_at} {due.folder} {birth_stamp(due.folder)}"
