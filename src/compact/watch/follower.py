"""Notices which transcripts changed: by watchdog's events, or by looking where the system has no watches left."""

import logging
import os
import threading
import time
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from compact.assistants import adapters
from compact.assistants.base import Adapter
from compact.sessions.intake import Source

log = logging.getLogger(__name__)

POLL_SECONDS = 2
_ROOTS_SECONDS = 0.9
SAFETY_SCAN_SECONDS = 60
"""Events get lost, for example on a network disk."""
# Without a filter, our own reads would wake us.
_CHANGES = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


class Follower:
    def __init__(self) -> None:
        self._observer = Observer()
        self._roots = [(adapter, root) for adapter in adapters() for root in adapter.roots()]
        self._roots_at = 0.0
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._changed: set[Source] = set()
        self._scan_at = time.monotonic() + SAFETY_SCAN_SECONDS
        self._is_polling = False
        self._trouble = _Trouble(self)

    def __enter__(self) -> "Follower":
        logging.getLogger("watchdog").addHandler(self._trouble)
        self._observer.start()
        self._watch_new_roots()
        return self

    def __exit__(self, *_: object) -> None:
        self._observer.stop()
        self._observer.join()
        logging.getLogger("watchdog").removeHandler(self._trouble)

    def wait(self, seconds: float) -> list[Source] | None:
        """The files that changed, as soon as there are any or the time is up. None if any file may have."""
        self._wake.wait(seconds)
        if time.monotonic() >= self._roots_at and self._watch_new_roots():
            self._scan_at = 0
        with self._lock:
            self._wake.clear()
            changed, self._changed = self._changed, set()
            if time.monotonic() < self._scan_at:
                return list(changed)
            self._scan_at = time.monotonic() + (POLL_SECONDS if self._is_polling else SAFETY_SCAN_SECONDS)
        return None

    def wake(self) -> None:
        self._wake.set()

    def note(self, source: Source | None) -> None:
        with self._lock:
            if source:
                self._changed.add(source)
            else:
                self._scan_at = 0
            self._wake.set()

    def poll(self, why: str) -> None:
        if not self._is_polling:
            log.warning("%s. Transcripts are now checked every %d seconds.", why, POLL_SECONDS)
        self._is_polling, self._scan_at = True, 0

    def _watch_new_roots(self) -> bool:
        """A root may be made, or made anew, while we run."""
        self._roots_at = time.monotonic() + _ROOTS_SECONDS
        for emitter in list(self._observer.emitters):
            if not emitter.is_alive():
                self._observer.unschedule(emitter.watch)
        watched = {emitter.watch.path for emitter in self._observer.emitters}
        new = [
            (adapter, root) for adapter, root in self._roots if str(root) not in watched and os.access(root, os.R_OK)
        ]
        if self._is_polling:
            return False
        for adapter, root in new:
            self._watch(adapter, root)
        return bool(new)

    def _watch(self, adapter: Adapter, root: Path) -> None:
        try:
            self._observer.schedule(_Handler(self, adapter, root), str(root), recursive=True, event_filter=_CHANGES)
        except FileNotFoundError:
            return
        except OSError as error:
            self.poll(f"Cannot watch {root}: {error}")


class _Trouble(logging.Handler):
    """When no watch is left for a new subfolder, or events were lost, watchdog says so only in its log."""

    def __init__(self, follower: Follower) -> None:
        super().__init__(logging.WARNING)
        self._follower = follower

    def emit(self, record: logging.LogRecord) -> None:
        arguments = record.args if isinstance(record.args, tuple) else ()
        if record.exc_info or any(isinstance(argument, OSError) for argument in arguments):
            self._follower.poll(record.getMessage())
        self._follower.note(None)


class _Handler(events.FileSystemEventHandler):
    def __init__(self, follower: Follower, adapter: Adapter, root: Path) -> None:
        self._follower, self._adapter, self._root = follower, adapter, root
        self._real_root = f"{root.resolve()}{os.sep}"

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        # macOS reports paths with their links resolved.
        path = os.fsdecode(event.dest_path or event.src_path).removesuffix("-wal")
        if path.startswith(self._real_root):
            path = str(self._root / path.removeprefix(self._real_root))
        if isinstance(event, events.DirMovedEvent):
            self._follower.note(None)
        elif not event.is_directory and self._adapter.is_transcript(path):
            self._follower.note(Source(self._adapter.name, path))
