"""Runs `compact` in the test's environment."""

import json
import signal
import subprocess
import sys
import time

import psutil
from click.testing import CliRunner

from compact.cli import program
from tests.rigs.forks import Fork

COMMAND = [sys.executable, "-m", "compact"]


def compact(*arguments, status=0):
    """In this process. Any exception but an exit fails the test."""
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def compact_json(*arguments):
    return json.loads(compact(*arguments, "--json").stdout)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def wait_until_gone(pids, seconds=60):
    """A signal takes effect some time after it is sent, and an orphan may never be reaped."""
    wait_until(lambda: not any(map(_is_alive, pids)), seconds)


def _is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Watch:
    """`compact watch --json` in its own process, from when it has loaded until the end of a `with` block."""

    def __init__(self, folder, *arguments, prefix=(), env=None):
        self._output = folder / f"watch-{time.monotonic_ns()}.out"
        self._errors = self._output.with_suffix(".err")
        words = "watch", "--json", *arguments
        if prefix:
            with self._output.open("w") as output, self._errors.open("w") as errors:
                self.process = subprocess.Popen([*prefix, *COMMAND, *words], stdout=output, stderr=errors, env=env)
        else:
            self.process = Fork("compact", *words, stdout=self._output, stderr=self._errors, env=env)

    def events(self, kind):
        whole_lines = self._output.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, whole_lines) if event["event"] == kind]

    def wait_for(self, kind, count=1):
        """The event of that kind with that number."""
        wait_until(lambda: len(self.events(kind)) >= count or self.process.poll() is not None)
        assert len(self.events(kind)) >= count, self._output.read_text()
        return self.events(kind)[count - 1]

    def __enter__(self):
        self.wait_for("watching")
        return self

    def __exit__(self, failure, *_):
        self.process.send_signal(signal.SIGTERM)
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        print(self._output.read_text(), self._errors.read_text())
        assert failure or status == 0
