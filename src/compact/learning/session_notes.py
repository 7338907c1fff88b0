"""Reads sessions for the wiki, in several processes if there are many."""

import logging
import multiprocessing
import os
from bisect import bisect_left
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate

from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History
from compact.ledger.cuts import CutRecord
from compact.policies import every_guidance
from compact.sessions.process_pool import shared_out
from compact.wiki.findings import SessionNotes
from compact.wiki.notes import session_notes
from compact.workspace import Workspace, read_session

log = logging.getLogger(__name__)

_WORTH_PROCESSES = 20
_MOST_PROCESSES = 6


def notes_of(workspace: Workspace, sessions: Sequence[Session]) -> Generator[SessionNotes | None, None, None]:
    """In their order. None for one that has nothing to give."""
    jobs = [(session, workspace.ledger.cuts.of(session)) for session in sessions]
    processes = min(os.cpu_count() or 1, _MOST_PROCESSES)
    is_shared = len(jobs) >= _WORTH_PROCESSES and processes > 1 and not multiprocessing.current_process().daemon
    yield from shared_out(_notes, jobs, processes) if is_shared else map(_notes, jobs)


def _notes(job: tuple[Session, list[CutRecord]]) -> SessionNotes | None:
    session, cuts = job
    try:
        history = read_session(session)
        lessons = [each for guidance in every_guidance() for each in guidance.lessons(history.steps)]
        notes = session_notes(history, dict(_epoch_starts(history, cuts)), lessons)
    except CompactError as error:
        log.debug("Nothing to learn from: %s", error)
        return None
    except Exception as error:
        # One odd transcript must not stop the others.
        log.warning("Session %s could not be read for the wiki: %r", session.id, error)
        return None
    return notes if notes.findings or history.steps else None


def _epoch_starts(history: History, cuts: list[CutRecord]) -> Iterator[tuple[int, str]]:
    """The transcript shows most cuts. Those of the proxy and of some plugins are only in the ledger."""
    records = {record.id: record for record in cuts}
    for compaction in history.compactions:
        record = records.pop(compaction.cut_id, None)
        if record is None or record.opens_epoch:
            ours = f"after cut {compaction.cut_id}" + (f" ({record.policy})" if record else "")
            yield compaction.before_step, ours if compaction.cut_id else "after the assistant's own compaction"
    times = list(accumulate((step.at for step in history.steps), max))
    for record in records.values():
        if record.state == "consumed" and record.opens_epoch:
            yield bisect_left(times, record.reached["consumed"]), f"after cut {record.id} ({record.policy})"
