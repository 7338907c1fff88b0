"""A first report on a large history does not wait for the ledger to be written. A process left behind does that."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from compact.files import owner_only
from compact.history.sessions import PROXIED
from compact.ledger.draft import Draft
from compact.locations import ledger_file
from compact.logs import write_log
from compact.sessions.intake import Source
from compact.workspace import Workspace, open_workspace

WORTH_A_DRAFT_BYTES = 128 * 2**20


def draft_for(workspace: Workspace, sources: Sequence[Source]) -> Draft | None:
    """Turns the workspace's ledger, which must be empty, into a draft if there is much to read."""
    # Forking is safe only with one thread, and not on macOS.
    if sys.platform != "linux" or threading.active_count() > 1:
        return None
    if any(source.assistant == PROXIED for source in sources):
        return None
    size = 0
    for source in sources:
        with suppress(OSError):
            size += Path(source.path).stat().st_size
        if size >= WORTH_A_DRAFT_BYTES:
            return Draft(workspace.ledger)
    return None


def write_behind(draft: Draft, then: Callable[[Workspace], object]) -> None:
    """No ledger may be open in this process, since a connection does not survive a fork."""
    if sys.platform == "win32":
        raise NotImplementedError
    import fcntl

    with open(_lock_file(), "ab", opener=owner_only) as lock:
        # The child shares the lock, and holds it until it ends.
        fcntl.flock(lock, fcntl.LOCK_SH)
        if os.fork():
            return
        try:
            os.setsid()
            # Whoever reads our output waits until every process has closed it.
            nothing = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nothing, stream)
            with open_workspace() as workspace:
                draft.write_to(workspace.ledger)
                then(workspace)
        except Exception as error:
            write_log(f"The ledger was not written after the first report, and will be by the next: {error}")
        finally:
            os._exit(0)


def wait_for_writer() -> None:
    """Waiting is quicker than reading the same files again, which would do no harm."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), _lock_file().open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)


def _lock_file() -> Path:
    return Path(f"{ledger_file()}.first.lock")
