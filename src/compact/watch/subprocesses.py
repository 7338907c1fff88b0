"""Runs a job that reads whole transcripts in a process of its own.

In a thread it would hold up a screen, could not be called off, and would leave its memory behind.
"""

import asyncio
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Concatenate, ParamSpec, TypeVar

from compact.errors import CompactError
from compact.locations import log_file
from compact.logs import show_warnings
from compact.workspace import Workspace, open_workspace

log = logging.getLogger("compact.watch.subprocesses")

P = ParamSpec("P")
T = TypeVar("T")


async def run_in_subprocess(
    flags: dict[str, Any], job: Callable[Concatenate[Workspace, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Raises the job's `CompactError`. Cancelling ends the process."""
    question = pickle.dumps((flags, job, args, kwargs))
    try:
        # -P keeps the user's project, which is the working folder, off the import path.
        process = Popen([sys.executable, "-P", "-m", __name__], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    except OSError as error:
        raise CompactError(f"Cannot start a process: {error.strerror}.") from error
    try:
        answer, _ = await asyncio.to_thread(process.communicate, question)
    finally:
        process.kill()
        process.wait()
    if process.returncode:
        raise CompactError(f"A background job failed with status {process.returncode}. Details: {log_file()}")
    result: T | CompactError = pickle.loads(answer)
    if isinstance(result, CompactError):
        raise result
    return result


def _serve() -> None:
    show_warnings(lambda text: None)
    flags, job, args, kwargs = pickle.load(sys.stdin.buffer)
    try:
        with redirect_stdout(sys.stderr), open_workspace(**flags) as workspace:
            result = job(workspace, *args, **kwargs)
    except CompactError as error:
        result = error
    except Exception:
        log.exception("%r failed.", job)
        raise
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
