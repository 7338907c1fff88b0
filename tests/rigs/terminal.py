"""Python in a pseudo-terminal of 80 by 24."""

import os
import pty
import re
import select
import sys
import termios
import time
from contextlib import suppress

import psutil

_STYLE = re.compile(rb"\x1b\[[0-9;]*m")


class Terminal:
    def __init__(self, arguments):
        self._screen, inside = pty.openpty()
        termios.tcsetwinsize(inside, (24, 80))
        self.process = psutil.Popen([sys.executable, *arguments], stdin=inside, stdout=inside, stderr=inside)
        os.close(inside)
        self.output = bytearray()

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def wait_for(self, text, seconds=120):
        """How long it took, from now, until that was drawn."""
        started, start = time.perf_counter(), len(self.output)
        while text.encode() not in _STYLE.sub(b"", self.output[start:]):
            start = max(start, len(self.output) - 4_000)
            self._read(1)
            assert time.perf_counter() - started < seconds, self.output[-2_000:]
        return time.perf_counter() - started

    def pass_time(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._read(left)

    def wait_for_exit(self):
        # Once the other end is closed, Linux fails the read and macOS returns nothing.
        with suppress(OSError):
            while self._read(0.1) or self.process.poll() is None:
                continue
        return self.process.wait(60)

    def _read(self, seconds):
        data = os.read(self._screen, 2**16) if select.select([self._screen], [], [], seconds)[0] else b""
        self.output += data
        return data

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            self.wait_for_exit()
        os.close(self._screen)
