"""`python -m MODULE` as a process forked from a server that has done the imports, so a start costs milliseconds."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import threading
from multiprocessing.connection import wait
from pathlib import Path

_context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_preloaded = []


def preload(*modules):
    """It counts until the first fork."""
    _preloaded.extend(modules)
    _context.set_forkserver_preload(_preloaded)


# Each process imports the test runner's script again.
preload(__name__, "pytest", "compact.cli.event_lines", "compact.proxy.server", "compact.wiki.update")
preload("compact.wiki.extraction", "genai_prices.data", "git", "psutil")


class Fork:
    """Used like `subprocess.Popen`. Output goes to files, and `prepare` runs in the new process first."""

    _lock = threading.Lock()
    """Starting a process polls the others, and two threads that poll one at once lose its exit code."""

    def __init__(self, module, *arguments, stdout, stderr=None, stdin=os.devnull, env=None, prepare=None):
        for path in (stdout, stderr or stdout):
            Path(path).write_text("")
        self.args = [module, *map(str, arguments)]
        details = self.args, dict(env or os.environ), (stdin, stdout, stderr or stdout), prepare
        self._process = _context.Process(target=_run, args=details)
        with self._lock:
            self._process.start()
        self.pid = self._process.pid

    def poll(self, wait_seconds=0):
        wait([self._process.sentinel], wait_seconds)
        with self._lock:
            return self._process.exitcode

    def wait(self, timeout):
        if (code := self.poll(timeout)) is None:
            self.kill()
            raise subprocess.TimeoutExpired(self.args, timeout)
        return code

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        with self._lock:
            self._process.kill()


def _run(arguments, environment, files, prepare):
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(files[stream], os.O_WRONLY | os.O_APPEND), stream)
    if prepare:
        prepare()
    sys.argv = arguments
    with Path(files[0]).open() as sys.stdin:
        runpy.run_module(arguments[0], run_name="__main__")
