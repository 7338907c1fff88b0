"""Processes of the real program that get SIGKILL at a chosen point of their work.

A kill by the clock would nearly always find them starting or idle. So a point is a phase, and a count of the writes,
statements, renames and child processes made in it.
"""

import multiprocessing
import os
import runpy
import signal
import sys
import threading
import time
from functools import wraps
from importlib import import_module
from itertools import count
from multiprocessing.connection import wait
from pathlib import Path

PHASES = {
    "first start": ("compact.ledger.database", "Database._open", 24),
    "intake": ("compact.sessions.intake", "_store", 30),
    "cut": ("compact.watch.jobs", "cut_at_boundary", 160),
    "append": ("compact.assistants.claude.writer", "append", 6),
    "pages": ("compact.learning.sessions", "_file", 150),
    "commit": ("compact.wiki.repository", "commit", 40),
    "live cut": ("compact.cutting.lifecycle", "prepare", 14),
    "plan": ("compact.proxy.planner", "Planner.plan", 200),
    "proxy cut": ("compact.proxy.cutter", "Cutter._change", 6),
    "record": ("compact.proxy.recorder", "_logged", 150),
}
"""The function that is each phase, and the largest count to choose."""

_EFFECTS = {"open", "write", "fsync", "replace", "unlink", "execute", "executemany", "executescript", "fork_exec"}

# Forking from a server that has done the imports makes a start cost milliseconds.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([
    __name__, *(module for module, _, _ in PHASES.values()), "compact.cli.event_lines", "compact.proxy.server",
    "compact.wiki.update", "compact.wiki.extraction", "genai_prices", "git", "psutil",
])  # fmt: skip


class Victim:
    """`python -m module arguments`. It ends by itself, or runs on, if it never reaches its point."""

    _lock = threading.Lock()
    """Starting a process polls the others, and two threads that poll one at once lose its exit code."""

    def __init__(self, phase, random, module, *arguments, output, stdin=os.devnull):
        point = phase, random.randint(1, PHASES[phase][2]), random.uniform(0, 0.004)
        details = point, module, list(map(str, arguments)), dict(os.environ), stdin, output
        Path(output).write_text("")
        self._process = _context.Process(target=_run, args=details)
        with self._lock:
            self._process.start()

    def exit_code(self, wait_seconds):
        wait([self._process.sentinel], wait_seconds)
        with self._lock:
            return self._process.exitcode

    def kill(self):
        with self._lock:
            self._process.kill()


def _run(point, module, arguments, environment, stdin, output):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    _doom(*point)
    sys.argv = [module, *arguments]
    with Path(stdin).open() as sys.stdin:
        runpy.run_module(module, run_name="__main__")


def _doom(phase, fatal_count, delay_seconds):
    module, path, _ = PHASES[phase]
    holder, _, name = path.rpartition(".")
    owner = getattr(import_module(module), holder) if holder else import_module(module)
    function, counter = getattr(owner, name), count(1)

    def on_call(frame, event, called):
        if event in ("c_call", "c_return") and called.__name__ in _EFFECTS and next(counter) == fatal_count:
            # A git that has been started gets some way, and then dies too.
            time.sleep(delay_seconds)
            os.killpg(0, signal.SIGKILL)

    @wraps(function)
    def counted(*arguments, **options):
        sys.setprofile(on_call)
        try:
            return function(*arguments, **options)
        finally:
            sys.setprofile(None)

    setattr(owner, name, counted)
