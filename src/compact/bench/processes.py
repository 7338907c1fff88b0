"""Programs that may start others, and that must be gone when we are done with them."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from compact import system

_TAIL_LINES = 15


class Process:
    """In a session of its own, so that Ctrl-C reaches us first and we can still record what was spent."""

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self._popen = psutil.Popen(
            system.runnable(command),
            cwd=folder,
            env=environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            **system.detached(),
        )
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._descendants: set[psutil.Process] = set()
        self._readers = [_reading(self._popen.stdout, self._lines.put), _reading(self._popen.stderr, self._keep)]
        self.has_ended = False

    @property
    def errors(self) -> str:
        """The end of what it wrote to stderr."""
        return "".join(self._tail.copy()).strip()

    def send(self, text: str) -> None:
        """A program that has exited shows that by ending its output."""
        with suppress(OSError, ValueError):
            self._popen.stdin.write(text.encode())
            self._popen.stdin.flush()

    def end_input(self) -> None:
        with suppress(OSError):
            self._popen.stdin.close()

    def line(self, wait_seconds: float) -> str | None:
        """The next line of its output. None if there is none in time, or if it `has_ended`."""
        try:
            line = None if self.has_ended else self._lines.get(timeout=max(wait_seconds, 0))
        except queue.Empty:
            self._note_descendants()
            # Something that it left running may hold the pipe open.
            self.has_ended = self._popen.poll() is not None and self._lines.empty()
            return None
        self.has_ended = line is None
        return line

    def wait(self, seconds: float) -> bool:
        with suppress(psutil.TimeoutExpired):
            self._popen.wait(seconds)
            return True
        return False

    def kill(self) -> None:
        self._note_descendants()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._popen.pid, signal.SIGKILL)
        for process in (self._popen, *self._descendants):
            with suppress(psutil.Error):
                process.kill()
        self._popen.wait()
        self.end_input()
        for reader in self._readers:
            reader.join(1)

    def _keep(self, line: str | None) -> None:
        self._tail.append((line or "")[:1_000])

    def _note_descendants(self) -> None:
        """Shell tools start sessions of their own, and an orphan can no longer be traced to us."""
        with suppress(psutil.Error):
            self._descendants.update(self._popen.children(recursive=True))


def _reading(stream: IO[bytes], take: Callable[[str | None], None]) -> threading.Thread:
    def read() -> None:
        with stream:
            for line in stream:
                take(line.decode(errors="replace"))
        take(None)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread
