"""Runs the hidden tests on a tree, in a fresh folder each time."""

import os
import re
import shlex
import time
from collections import Counter, deque
from pathlib import Path
from typing import NamedTuple

from compact import system
from compact.bench.git import TreeStore
from compact.bench.hidden_tests import Graft
from compact.bench.junit import outcomes_in
from compact.bench.new_names import with_placeholders
from compact.bench.processes import Process
from compact.bench.sandbox import Sandbox, scratch_folder
from compact.bench.transition import Expectations, Manifest
from compact.errors import CompactError

REPORT_PLACEHOLDER = "{junit}"
_FIRST_TIMEOUT_SECONDS = 1_800
_MOST_ERRORS = 3
_LOAD_ERROR = re.compile(r"(?:^|\s)((?:[\w.]*(?:Import|NotFound|Syntax)Error: |Cannot find module |undefined: ).*)")


class SuiteRun(NamedTuple):
    outcomes: dict[str, bool]
    output: str
    """Its last lines."""
    seconds: float
    has_timed_out: bool
    load_errors: list[str]
    """The commonest failures to import or compile, wherever in the output they stood."""

    @property
    def passed(self) -> set[str]:
        return {name for name, has_passed in self.outcomes.items() if has_passed}


class Shortfall(NamedTuple):
    unfixed: list[str]
    broken: list[str]


class Scorer:
    def __init__(self, store: TreeStore, manifest: Manifest, sandbox: Sandbox) -> None:
        self._store, self._suite, self._sandbox = store, manifest.suite, sandbox
        self.graft = Graft(store, manifest.base.tree, manifest.target.tree, manifest.suite)
        self._new_names = manifest.new_names
        self._passed: dict[str, set[str]] = {}

    def joined(self, tree: str) -> str:
        """An agent's source with the hidden tests, and placeholders for the names that they need to load."""
        store, grafted = self._store, self.graft.onto(tree)
        return store.tree_of(with_placeholders(store, store.entries(grafted), self._new_names))

    def passed(self, tree: str) -> set[str]:
        """Of the tests that this tree holds."""
        if tree not in self._passed:
            self._passed[tree] = self.run(tree).passed
        return self._passed[tree]

    def verdict(self, tree: str, expected: Expectations) -> Shortfall:
        """On an agent's tree. A test that did not run counts as failed."""
        passed = self.passed(self.joined(tree))
        return Shortfall(
            *([name for name in names if name not in passed] for names in (expected.to_fix, expected.to_keep))
        )

    def run(self, tree: str) -> SuiteRun:
        suite = self._suite
        if not (shell := system.posix_shell()):
            raise CompactError("The test command runs in a POSIX shell. Install Git for Windows, which has one.")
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
            process = Process(self._sandbox.around([shell, "-c", script], folder), project, environment)
            began = time.monotonic()
            output, errors, has_ended = _output_of(process, began + (suite.timeout_seconds or _FIRST_TIMEOUT_SECONDS))
            reports = sorted(project.glob(suite.reports)) if suite.reports else []
            commonest = [error.replace(f"{project}/", "") for error, _ in errors.most_common(_MOST_ERRORS)]
            outcomes = outcomes_in([report, *reports], folder)
            return SuiteRun(outcomes, output, time.monotonic() - began, not has_ended, commonest)


def python_path(project: Path, environment: dict[str, str]) -> str:
    """With the project first. Otherwise an installed copy of it may be the one that is tested."""
    return os.pathsep.join(filter(None, (str(project / "src"), str(project), environment.get("PYTHONPATH"))))


def _output_of(process: Process, deadline: float) -> tuple[str, Counter[str], bool]:
    """Its last lines, its load errors, and whether it ended in time."""
    tail, errors, is_collecting = deque[str](maxlen=15), Counter[str](), False

    def keep(line: str) -> None:
        nonlocal is_collecting
        tail.append(line := line[:300])
        if line.startswith(("__", "==")):  # One of pytest's headings.
            is_collecting = "ERROR collecting" in line
        is_cause = is_collecting and re.match(r"E +[\w.]+: ", line)
        errors.update(error.strip() for error in ([line[1:]] if is_cause else _LOAD_ERROR.findall(line)))

    try:
        process.end_input()
        while not process.has_ended and (left := deadline - time.monotonic()) > 0:
            if line := process.line(min(left, 1)):
                keep(line)
        # A command may redirect all of its output, which ends the pipe early.
        has_ended = process.wait(max(deadline - time.monotonic(), 0))
    finally:
        process.kill()
    while line := process.line(0):
        keep(line)
    return f"{''.join(tail)}{process.errors}".strip(), errors, has_ended
