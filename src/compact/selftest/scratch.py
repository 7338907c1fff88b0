"""A scratch home, and the programs run in it. They see none of the user's settings, keys or sessions."""

import json
import os
import re
import shutil
import site
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from compact import system
from compact.install import program
from compact.wording import one_line

PATIENCE_SECONDS = 180
_KEPT_VARIABLES = re.compile(
    r"PATH|SHELL|LANG|PYTHONPATH|NODE_COMPILE_CACHE|CLAUDE_CODE_GIT_BASH_PATH|(LC|VOLTA|FNM|NVM|ASDF|MISE|PYENV)_\w+"
)
"""What programs need in order to start, version managers' shims included."""


class Failure(Exception):
    """Why a cut did not arrive, in words for the user."""


class Scratch:
    """On leaving a `with` block, what still runs in it is ended and the folder is removed."""

    def __init__(self, dead_end: str) -> None:
        """`dead_end` is a loopback address. It is named as the web proxy, so that no client reaches the network."""
        self.folder = Path(tempfile.mkdtemp(prefix="compact-self-test-")).resolve()
        self.home, self.project, self.state = (self.folder / name for name in ("home", "project", "state"))
        for place in (self.project, self.state):
            place.mkdir()
        self.environment = {
            **{name: value for name, value in os.environ.items() if _KEPT_VARIABLES.fullmatch(name)},
            **system.scratch_variables(self.home, self.folder / "tmp"),
            "COMPACT_HOME": str(self.state),
            "PWD": str(self.project),
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), dead_end),
            "NO_PROXY": "127.0.0.1,localhost",
            "PYTHONUSERBASE": site.getuserbase(),
            "NO_COLOR": "1",
        }
        self._started: list[psutil.Popen] = []
        self._runs = 0

    def start(self, command: list[str]) -> tuple[psutil.Popen, Path, Path]:
        """The process and the files of its stdout and stderr. A pipe would stay open in what it leaves running."""
        self._runs += 1
        output, errors = (self.folder / f"{self._runs}.{kind}" for kind in ("out", "err"))
        with output.open("wb") as stdout, errors.open("wb") as stderr:
            files: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            try:
                self._started.append(psutil.Popen(command, cwd=self.project, env=self.environment, **files))
            except OSError as error:
                raise Failure(f"{command[0]} cannot be started: {error.strerror}.") from error
        return self._started[-1], output, errors

    def run(self, title: str, command: list[str]) -> str:
        """What a command that must succeed printed."""
        process, output, errors = self.start(command)
        try:
            status = process.wait(PATIENCE_SECONDS)
        except psutil.TimeoutExpired:
            raise Failure(f"{title} did not finish in {PATIENCE_SECONDS} seconds. {last_words(errors)}") from None
        if status:
            raise Failure(f"{title} exited with status {status:d}. {last_words(errors) or last_words(output)}")
        return output.read_text("utf-8", errors="replace")

    def compact(self, *arguments: str) -> Any:
        """One of our own commands, with what it printed as JSON."""
        return json.loads(self.run(f"`compact {arguments[0]}`", program.command(*arguments, "--json")))

    def wait_for_workers(self) -> None:
        """A hook hands its work to a process that outlives the client."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and any(
            "compact.hooks.worker" in (process.info["cmdline"] or ()) for process in self._inside()
        ):
            time.sleep(0.2)

    def stop(self) -> None:
        processes = {*self._started, *self._inside()}
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=2)

    def _inside(self) -> list[psutil.Process]:
        """Those that work in our folder, which is the only trace of one that has detached itself."""
        processes = psutil.process_iter(["cwd", "cmdline"])
        return [one for one in processes if one.info["cwd"] and Path(one.info["cwd"]).is_relative_to(self.project)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


def last_words(path: Path) -> str:
    return one_line(path.read_text("utf-8", errors="replace")[-400:]) if path.exists() else ""
