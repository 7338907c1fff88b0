"""Takes what sessions learned into their projects' wikis. A session that has not changed is not read again."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.learning import freshness
from compact.ledger.sessions import SessionRow
from compact.sessions.intake import catch_up
from compact.wiki import news
from compact.wiki.findings import EXTRACTION_VERSION, SessionNotes
from compact.wiki.places import all_wikis, birth_stamp, is_ours, wiki_folder
from compact.wiki.projects import split_off
from compact.wiki.settings import WikiSettings
from compact.wiki.store import Wiki
from compact.workspace import Workspace

log = logging.getLogger(__name__)

MAX_DISTILLED_SESSIONS = 20
"""A first run may find months of sessions. A model is paid to read only the newest."""
_QUIET_SECONDS = 300
_SESSIONS_PER_COMMIT = 500
"""Others wait for the wiki's lock meanwhile."""


class _Place(NamedTuple):
    """Where a project's findings go, and how they are made."""

    folder: Path
    settings: WikiSettings
    stamp: str
    """All that a mark of "learned" depends on, besides the session."""


def learn(workspace: Workspace, session: Session) -> int:
    """How many findings were added."""
    row = _row_of(workspace, session)
    place = _place(workspace, row.session)
    return _added(_learn(workspace, {place: [row] * _is_due(workspace, row, place)})) + _distil(workspace, place, [row])


def learn_all(workspace: Workspace, sessions: Iterable[Session]) -> int:
    """What fails is logged, and does not stop the rest."""
    rows = sorted((_row_of(workspace, session) for session in sessions), key=lambda row: row.session.active_at)
    newest = set([_key(row.session) for row in rows if not row.session.parent_id][-MAX_DISTILLED_SESSIONS:])
    by_wiki: dict[_Place, list[SessionRow]] = defaultdict(list)
    for row, place in _placed(workspace, rows):
        by_wiki[place].append(row)
    added = 0
    due = {place: [row for row in group if _is_due(workspace, row, place)] for place, group in by_wiki.items()}
    for place, outcome in _learn(workspace, due):
        try:
            added += _added([(place, outcome)])
            added += _distil(workspace, place, [row for row in by_wiki[place] if _key(row.session) in newest])
        except CompactError as error:
            log.warning("%s", error)
    return added


def learn_briefly(workspace: Workspace, folder: Path | None, seconds: float) -> bool:
    """Before one wiki, or all, is read: learns from ended sessions, with no model. False if the time ran out."""
    deadline, started = time.monotonic() + seconds, time.time()

    def is_late() -> bool:
        return time.monotonic() > deadline

    catch_up(workspace, is_late=is_late)
    if is_late():
        return False
    by_wiki: dict[_Place, list[SessionRow]] = defaultdict(list)
    is_waiting = False
    for row, place in _placed(workspace, workspace.ledger.sessions.all(), is_quiet=True):
        if folder in (None, place.folder):
            rows = by_wiki[place]
            if _is_due(workspace, row, place):
                rows += [row] * (has_ended := _has_ended(row))
                is_waiting |= not has_ended
    _added(_learn(workspace, by_wiki, is_late))
    if is_late():
        return not any(_is_due(workspace, row, place) for place, rows in by_wiki.items() for row in rows)
    if folder and not is_waiting:
        freshness.note(folder, workspace.ledger.transcripts.stamps(), started)
    return True


def new_rules(workspace: Workspace, session: Session | None = None) -> list[str]:
    """A line for each rule that the user has not been told of: in that session's wiki, or in all."""
    folders = [folder_of(workspace, session)] if session else all_wikis()
    return [line for folder in folders for line in news.take(folder)]


def folder_of(workspace: Workspace, session: Session) -> Path:
    return _place(workspace, session).folder


def _row_of(workspace: Workspace, session: Session) -> SessionRow:
    if row := workspace.ledger.sessions.row(session):
        return row
    raise CompactError(f"Session {session.id} is not in the ledger.")


def _has_ended(row: SessionRow) -> bool:
    is_quiet = time.time() - row.session.active_at > _QUIET_SECONDS
    return is_quiet or adapter_named(row.session.assistant).is_open(row.session) is False


def _place(workspace: Workspace, session: Session) -> _Place:
    own, theirs = workspace.config.wiki, workspace.config_for(session.cwd).wiki
    # A project's file can keep less than the user does, never more.
    settings = replace(
        theirs,
        distil=theirs.distil and own.distil and workspace.config.summariser.kind != "extractive",
        conversations=theirs.conversations and own.conversations,
        share_conversations=theirs.share_conversations and own.share_conversations,
        conversation_days=min(filter(None, (theirs.conversation_days, own.conversation_days)), default=0),
    )
    # A session that does not say where it ran belongs to no project, least of all to the one that we run in.
    cwd = session.cwd if Path(session.cwd).is_absolute() else "/unknown"
    folder = wiki_folder(cwd, settings.dir, at=session.active_at, branch=session.branch)
    return _Place(folder, settings, _stamp(folder, settings))


def _stamp(folder: Path, settings: WikiSettings) -> str:
    return f"{EXTRACTION_VERSION} {folder} {birth_stamp(folder)} {settings.conversations}"


def _placed(
    workspace: Workspace, rows: Iterable[SessionRow], *, is_quiet: bool = False
) -> Iterator[tuple[SessionRow, _Place]]:
    """Leaves out the projects whose settings cannot be read."""
    by_cwd: dict[str, list[SessionRow]] = defaultdict(list)
    for row in rows:
        by_cwd[row.session.cwd].append(row)
    # A deleted worktree is placed by the projects that are known by then, so those come first.
    for cwd in sorted(
        by_cwd, key=lambda cwd: ("worktrees" in cwd or not Path(cwd).is_dir(), "worktrees" in cwd, len(cwd))
    ):
        group = sorted(by_cwd[cwd], key=lambda row: row.session.active_at)
        try:
            first = _place(workspace, group[0].session)
            is_one_project = len(group) == 1 or first == _place(workspace, group[-1].session)
            yield from ((row, first if is_one_project else _place(workspace, row.session)) for row in group)
        except CompactError as error:
            log.log(logging.DEBUG if is_quiet else logging.WARNING, "%s", error)


def _is_due(workspace: Workspace, row: SessionRow, place: _Place) -> bool:
    basis = _basis(row, place.stamp)
    return place.settings.learn and workspace.ledger.derived.get("learned", _key(row.session), basis) is None


def _learn(
    workspace: Workspace, due: dict[_Place, list[SessionRow]], is_late: Callable[[], bool] = lambda: False
) -> Iterator[tuple[_Place, int | CompactError]]:
    """For each wiki, how many findings were added, or why none could be."""
    due = {place: sorted(rows, key=lambda row: row.session.active_at) for place, rows in due.items()}
    with closing(_notes_of(workspace, [row.session for rows in due.values() for row in rows])) as every:
        for place, rows in due.items():
            read = zip(takewhile(lambda _: not is_late(), rows), every, strict=False)
            try:
                _tidy(place, has_news=bool(rows))
                batches = range(0, len(rows), _SESSIONS_PER_COMMIT)
                yield place, sum(_file(workspace, place, islice(read, _SESSIONS_PER_COMMIT)) for _ in batches)
            except CompactError as error:
                deque(read, maxlen=0)
                yield place, error


def _added(outcomes: Iterable[tuple[_Place, int | CompactError]]) -> int:
    added = 0
    for _, outcome in outcomes:
        if isinstance(outcome, CompactError):
            raise outcome
        added += outcome
    return added


def _notes_of(workspace: Workspace, sessions: list[Session]) -> Generator[SessionNotes | None, None, None]:
    """Nothing heavy is imported until the first is asked for."""
    from compact.learning.session_notes import notes_of

    yield from notes_of(workspace, sessions)


def _tidy(place: _Place, *, has_news: bool) -> None:
    wiki = Wiki(place.folder)
    for name in split_off(place.folder.name) if has_news and is_ours(place.folder) else ():
        if (place.folder.parent / name).is_dir():
            from compact.wiki.merging import absorb

            absorb(wiki, name)
    if not has_news and wiki.has_conversations_to_tidy(place.settings):
        with wiki.update() as update:
            update.apply(place.settings)


def _file(workspace: Workspace, place: _Place, sessions: Iterable[tuple[SessionRow, SessionNotes | None]]) -> int:
    """They are marked as learned only once their pages are on disk."""
    read, update = [], None
    with ExitStack() as stack:
        for row, notes in sessions:
            read.append(row)
            if notes:
                update = update or stack.enter_context(Wiki(place.folder).update())
                update.record(notes, place.settings)
        if update:
            update.apply(place.settings)
    stamp = _stamp(place.folder, place.settings)
    workspace.ledger.derived.put("learned", [(_key(row.session), _basis(row, stamp), b"") for row in read])
    return update.added if update else 0


def _distil(workspace: Workspace, place: _Place, rows: list[SessionRow]) -> int:
    """If the user has chosen a summariser, it reads what it has not read of these sessions."""
    ids = {row.session.id for row in rows if not row.session.parent_id}
    if not (ids and place.settings.learn and place.settings.distil):
        return 0
    from compact.learning import distilling

    wiki = Wiki(place.folder)
    jobs = distilling.conversation_jobs(workspace, wiki, ids)
    outcome = distilling.distil(workspace, wiki, workspace.config.summariser, jobs)
    if outcome.stopped:
        log.warning("Sessions were read without the summariser, because %s", outcome.stopped)
    return outcome.findings


def _key(session: Session) -> str:
    return f"{session.assistant} {session.id}"


def _basis(row: SessionRow, stamp: str) -> str:
    return f"{row.revision} {row.session.active_at} {stamp}"
