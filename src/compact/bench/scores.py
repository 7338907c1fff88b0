"""Runs the hidden tests on a tree, in a fresh folder each time."""

import os
import shlex
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from compact.bench.git import Store
from compact.bench.hidden_tests import Graft
from compact.bench.junit import outcomes_in
from compact.bench.processes import Process
from compact.bench.sandbox import Sandbox, scratch_folder
from compact.bench.transition import Expectations, Manifest

REPORT_PLACEHOLDER = "{junit}"
_FIRST_TIMEOUT_SECONDS = 1_800


class SuiteRun(NamedTuple):
    outcomes: dict[str, bool]
    output: str
    """Its last lines."""
    seconds: float
    has_timed_out: bool

    @property
    def passed(self) -> set[str]:
        return {name for name, has_passed in self.outcomes.items() if has_passed}


class Verdict(NamedTuple):
    unfixed: list[str]
    broken: list[str]


class Scorer:
    def __init__(self, store: Store, manifest: Manifest, sandbox: Sandbox) -> None:
        self._store, self._suite, self._sandbox = store, manifest.suite, sandbox
        self.graft = Graft(store, manifest.base.tree, manifest.target.tree, manifest.suite)
        self._passed: dict[str, set[str]] = {}

    def verdict(self, tree: str, expected: Expectations) -> Verdict:
        """On an agent's tree. A test that did not run counts as failed."""
        grafted = self.graft.onto(tree)
        if grafted not in self._passed:
            self._passed[grafted] = self.run(grafted).passed
        passed = self._passed[grafted]
        return Verdict(
            *([name for name in names if name not in passed] for names in (expected.to_fix, expected.to_keep))
        )

    def run(self, tree: str) -> SuiteRun:
        suite = self._suite
        with scratch_folder() as folder:
            project, report = folder / "project", folder / "junit.xml"
            self._store.check_out(tree, project)
            for stale in project.glob(suite.reports) if suite.reports else ():
                if stale.is_file() and stale.parent.resolve().is_relative_to(project):
                    stale.unlink()
            environment = self._sandbox.environment(folder) | {
                # Without it, one test file that imports something new stops pytest from running any test.
                "PYTEST_ADDOPTS": shlex.join([f"--junitxml={report}", "--continue-on-collection-errors"]),
                "PYTHONHASHSEED": "0",
            }
            environment["PYTHONPATH"] = python_path(project, environment)
            script = "exec 2>&1\n" + suite.command.replace(REPORT_PLACEHOLDER, shlex.quote(str(report)))
            process = Process(self._sandbox.around(["/bin/sh", "-c", script], folder), project, environment)
            began = time.monotonic()
            output, has_ended = _output_of(process, began + (suite.timeout_seconds or _FIRST_TIMEOUT_SECONDS))
            reports = sorted(project.glob(suite.reports)) if suite.reports else []
            return SuiteRun(outcomes_in([report, *reports], folder), output, time.monotonic() - began, not has_ended)


def python_path(project: Path, environment: dict[str, str]) -> str:
    """With the project first. Otherwise an installed copy of it may be the one that is tested."""
    return os.pathsep.join(filter(None, (str(project / "src"), str(project), environment.get("PYTHONPATH"))))


def _output_of(process: Process, deadline: float) -> tuple[str, bool]:
    """And whether it ended in time."""
    tail = deque[str](maxlen=15)
    try:
        process.end_input()
        while not process.has_ended and (left := deadline - time.monotonic()) > 0:
            if line := process.line(min(left, 1)):
                tail.append(line[:300])
        # A command may redirect all of its output, which ends the pipe early.
        has_ended = process.wait(max(deadline - time.monotonic(), 0))
    finally:
        process.kill()
    while line := process.line(0):
        tail.append(line[:300])
    return f"{''.join(tail)}{process.errors}".strip(), has_ended
