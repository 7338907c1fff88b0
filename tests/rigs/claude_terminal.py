"""Drives Claude Code's interactive screen through a tmux server of its own."""

import shlex
import shutil
import subprocess
import tempfile
import time

import pytest

PATIENCE_SECONDS = 90


class Terminal:
    """with Terminal(claude) as terminal: terminal.say("Hello."); terminal.wait_for("OK.")"""

    def __init__(self, claude, *arguments, **variables):
        if not (tmux := shutil.which("tmux")):
            pytest.skip("tmux is not installed")
        # A socket's path may be only about a hundred characters long.
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        self._command = [tmux, "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/tmux"]
        self._env = claude.env(**variables)
        client = [str(claude.binary), "--permission-mode", "default", "--allowedTools", "Bash", *arguments]
        self._tmux("new-session", "-d", "-x", "160", "-y", "60", "-c", str(claude.project), shlex.join(client))

    def _tmux(self, *arguments):
        return subprocess.run([*self._command, *arguments], env=self._env, capture_output=True, text=True)

    def screen(self):
        return self._tmux("capture-pane", "-p").stdout

    def _wait(self, holds, complaint):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds(screen := self.screen()):
            assert time.monotonic() < deadline, f"{complaint}:\n{screen}"
            time.sleep(0.1)
        return screen

    def wait_for(self, words):
        return self._wait(lambda screen: words in screen, f"{words!r} never appeared")

    def wait_until_idle(self):
        """What is typed before a turn has ended joins that turn."""
        self._wait(lambda screen: "❯" in screen and "esc to interrupt" not in screen, "the turn never ended")

    def say(self, line):
        self.wait_for("❯")
        self._tmux("send-keys", "-l", line)
        self.wait_for(line)
        # An Enter that follows the text at once is read as part of a paste.
        time.sleep(0.4)
        self._tmux("send-keys", "Enter")

    def press(self, *keys):
        for key in keys:
            self._tmux("send-keys", key)
            # An Escape that another key follows at once is read as Alt.
            time.sleep(0.3)

    def quit(self):
        self.say("/exit")
        self._wait(lambda screen: not screen, "it never quit")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")
        self._folder.cleanup()
