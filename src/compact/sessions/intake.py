"""Brings the ledger up to date with the transcripts on disk."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

import msgspec

from compact.assistants import ASSISTANTS, adapter_named
from compact.assistants.base import Cursor, Scan
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.ledger.transcripts import Progress
from compact.wording import harmless
from compact.workspace import Workspace

log = logging.getLogger(__name__)

_WORTH_PROCESSES_BYTES = 64 * 2**20
_BATCH_BYTES = 8 * 2**20
_MAX_PROCESSES = 4
_MOST_GATHERED_BYTES = 160 * 2**20
_LONGEST_GATHERING_SECONDS = 1
_SCAN: msgspec.msgpack.Decoder[Scan | str] = msgspec.msgpack.Decoder(Scan | str)


class Source(NamedTuple):
    assistant: str
    path: str


class Intake(NamedTuple):
    """After each batch of files."""

    sessions: list[Session]
    """Those that gained something, with only what the new lines say of them."""
    done_bytes: int
    total_bytes: int


class _Job(NamedTuple):
    modified_ns: int
    source: Source
    stamp: str
    new_bytes: int
    before: Progress


def find_sources(assistants: Iterable[str] = ASSISTANTS) -> list[Source]:
    return [Source(name, path) for name in assistants for path in adapter_named(name).find()]


def catch_up(
    workspace: Workspace,
    sources: Iterable[Source] | None = None,
    on_batch: Callable[[Intake], None] | None = None,
    is_late: Callable[[], bool] = lambda: False,
) -> list[Session]:
    """Reads what is new in these files, by default in all, and returns the sessions that gained something."""
    stamps = workspace.ledger.transcripts.stamps() if sources is None else {}
    jobs = (_job(workspace, source, stamps) for source in (find_sources() if sources is None else sources))
    # Oldest first, so that a call belongs to the session that made it rather than to a later fork.
    batches = list(_batches(sorted(job for job in jobs if job)))
    total_bytes, done_bytes = sum(job.new_bytes for batch in batches for job in batch), 0
    changed: list[Session] = []
    workspace.ledger.database.use_cache(large=total_bytes >= _WORTH_PROCESSES_BYTES)
    for stored_jobs, scans in _gathered(batches, total_bytes, is_late):
        sessions = _store(workspace, stored_jobs, scans)
        changed += sessions
        done_bytes += sum(job.new_bytes for job in stored_jobs)
        if on_batch:
            on_batch(Intake(sessions, done_bytes, total_bytes))
        if is_late():
            break
    _settle(workspace, changed)
    return changed


def _job(workspace: Workspace, source: Source, stamps: dict[str, str]) -> _Job | None:
    try:
        status = os.stat(source.path)  # noqa: PTH116 - a Path for each of thousands of files would double the time
    except OSError:
        return None
    stamp = f"{status.st_size} {status.st_ino} {status.st_mtime_ns}"
    if source.path.endswith(".db"):
        stamp += _journal_stamp(Path(f"{source.path}-wal"))
    if stamps.get(source.path) == stamp or not S_ISREG(status.st_mode):
        return None
    try:
        before = workspace.ledger.transcripts.progress(source.path)
    except UnicodeEncodeError:
        log.warning("Cannot read %s: its path is not UTF-8. Rename it.", harmless(source.path))
        return None
    new_bytes = abs(status.st_size - int(before.stamp.partition(" ")[0] or 0))
    return None if before.stamp == stamp else _Job(status.st_mtime_ns, source, stamp, new_bytes, before)


def _journal_stamp(journal: Path) -> str:
    try:
        status = journal.stat()
    except OSError:
        return ""
    return f" {status.st_size} {status.st_mtime_ns}" if status.st_size else ""


def _batches(jobs: Sequence[_Job]) -> Iterator[list[_Job]]:
    batch, size = [], 0
    for job in jobs:
        batch.append(job)
        size += job.new_bytes
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _gathered(
    batches: list[list[_Job]], total_bytes: int, is_late: Callable[[], bool]
) -> Iterator[tuple[list[_Job], list[Scan | str]]]:
    """Enough for one transaction at a time. Each commit rewrites much of an index, so they grow rarer as it grows."""
    started = stored = time.monotonic()
    jobs: list[_Job] = []
    scans: list[Scan | str] = []
    unread_bytes = total_bytes
    for batch, encoded in zip(batches, _scan_all(batches, total_bytes), strict=True):
        jobs += batch
        scans += map(_decoded, encoded)
        is_due = time.monotonic() - stored >= min((stored - started) / 8, _LONGEST_GATHERING_SECONDS)
        unread_bytes -= sum(job.new_bytes for job in batch)
        # Smaller towards the end, since nothing is read while the last one is stored.
        is_full = sum(job.new_bytes for job in jobs) >= min(_MOST_GATHERED_BYTES, unread_bytes)
        if is_due or is_full or is_late():
            yield jobs, scans
            jobs, scans, stored = [], [], time.monotonic()


def _scan_all(batches: list[list[_Job]], total_bytes: int) -> Iterator[list[bytes]]:
    processes = min(os.cpu_count() or 1, _MAX_PROCESSES, len(batches))
    if total_bytes < _WORTH_PROCESSES_BYTES or processes < 2:
        return map(_scan_batch, batches)
    from compact.sessions.process_pool import shared_out

    return shared_out(_scan_batch, batches, processes)


def _scan_batch(batch: list[_Job]) -> list[bytes]:
    return [_scan(job) for job in batch]


def _scan(job: _Job) -> bytes:
    """A `Scan`, or why the file could not be read. One bad file must not stop the others."""
    adapter, path = adapter_named(job.source.assistant), Path(job.source.path)
    try:
        # Without a cursor that can be read, the file is read again.
        with suppress(msgspec.DecodeError):
            return msgspec.msgpack.encode(adapter.scan(path, msgspec.msgpack.decode(job.before.cursor, type=Cursor)))
        return msgspec.msgpack.encode(adapter.scan(path, Cursor()))
    except Exception as error:
        return msgspec.msgpack.encode(_unreadable_because(error))


def _decoded(scan: bytes) -> Scan | str:
    try:
        return _SCAN.decode(scan)
    except msgspec.ValidationError as error:
        return _unreadable_because(error)


def _unreadable_because(error: Exception) -> str:
    if isinstance(error, OSError | CompactError):
        return harmless(getattr(error, "strerror", None) or str(error))
    return f"its format was not understood ({error!a:.300})"


def _store(workspace: Workspace, batch: list[_Job], scans: list[Scan | str]) -> list[Session]:
    ledger, sessions = workspace.ledger, []
    with ledger.database.writing():
        for job, scan in zip(batch, scans, strict=True):
            assistant, path = job.source
            if isinstance(scan, str):
                log.warning("Cannot read %s: %s", path, scan)
                continue
            # Saving twice does no harm, so this needs no care for another process that read the same lines.
            ledger.sessions.save(assistant, scan.sessions, scan.calls, scan.compactions)
            ledger.limits.save(scan.limits)
            skipped = scan.skipped_lines + (0 if scan.from_start else job.before.skipped_lines)
            ledger.transcripts.save(path, assistant, Progress(job.stamp, msgspec.msgpack.encode(scan.cursor), skipped))
            sessions += scan.sessions
    return sessions


def _settle(workspace: Workspace, changed: list[Session]) -> None:
    unsettled = workspace.ledger.cuts.unsettled_sessions() if changed else set()
    for session in {(s.id, s.assistant): s for s in changed if (s.id, s.assistant) in unsettled}.values():
        from compact.cutting.evidence import settle
        from compact.workspace import history_of

        try:
            settle(workspace, history_of(workspace, session))
        except CompactError as error:
            log.warning("%s", error)
