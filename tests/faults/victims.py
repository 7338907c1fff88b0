"""Processes of the real program that get SIGKILL at a chosen point of their work.

A kill by the clock would nearly always find them starting or idle. So a point is a phase, and a count of the writes,
statements, renames and child processes made in it.
"""

import os
import signal
import sys
import time
from functools import partial, wraps
from importlib import import_module
from itertools import count

from tests.rigs.forks import Fork, preload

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

preload(__name__, *(module for module, _, _ in PHASES.values()))


class Victim(Fork):
    """`python -m module arguments`. It ends by itself, or runs on, if it never reaches its point."""

    def __init__(self, phase, random, module, *arguments, output, stdin=os.devnull):
        point = phase, random.randint(1, PHASES[phase][2]), random.uniform(0, 0.004)
        super().__init__(module, *arguments, stdout=output, stdin=stdin, prepare=partial(_doom, *point))


def _doom(phase, fatal_count, delay_seconds):
    os.setsid()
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
