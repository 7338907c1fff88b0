"""Codex's own locks. A client holds `<thread id>.lock` for as long as it has the thread loaded.

It takes that lock only while it holds `.coordination.lock`, for which it waits. So whoever holds the second can
test the first, or write, without making a resume fail. Hold it for milliseconds.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from compact.assistants.codex.rollouts import home_of
from compact.errors import CannotCut
from compact.files import owner_only

_PATIENCE_SECONDS = 1


def is_loaded(rollout: Path, thread_id: str) -> bool | None:
    """None where no client has ever taken a lock, as old ones do not."""
    try:
        with exclusive_access(rollout, thread_id) as is_certain:
            return False if is_certain else None
    except CannotCut:
        return True


@contextmanager
def exclusive_access(rollout: Path, thread_id: str) -> Iterator[bool]:
    """Keeps every client from loading the thread. Gives False if there are no locks to take."""
    home = home_of(rollout)
    if not home or not (folder := home / "thread-writer-locks").is_dir() or sys.platform == "win32":
        yield False
        return
    try:
        coordination = open(folder / ".coordination.lock", "ab", opener=owner_only)  # noqa: SIM115
    except OSError as error:
        raise CannotCut(f"Cannot take Codex's lock in {folder}: {error.strerror}.") from error
    with coordination:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try_lock(coordination):
            if time.monotonic() > deadline:
                raise CannotCut("Codex is busy opening or closing a session. Try again.")
            time.sleep(0.005)
        if _is_held(folder / f"{thread_id}.lock"):
            raise CannotCut(
                "Codex has this session open and would not see the change. Quit it first; "
                "its background process lets go about a minute later."
            )
        yield True


def _is_held(lock: Path) -> bool:
    """A clean exit removes the file; a kill leaves it behind, unlocked."""
    try:
        with lock.open("rb") as file:
            return not _try_lock(file)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def _try_lock(file: BinaryIO) -> bool:
    if sys.platform == "win32":
        raise NotImplementedError
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
