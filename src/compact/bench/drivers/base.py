"""What the benchmark needs of an assistant: one headless conversation, a request at a time."""

import json
import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from compact import system
from compact.bench.meter import ClientTotals
from compact.bench.processes import Process
from compact.bench.sandbox import Sandbox, scratch_folder
from compact.bench.scores import python_path
from compact.bench.trials import TrialSetup
from compact.errors import CompactError

_CONVERSATION_FAULT = re.compile(r"\b(400|413)\b|invalid_request|too long|context window|thrashing|maximum", re.I)
_ACCOUNT_FAULT = re.compile(r"\b(40[1-4]|429|5\d\d)\b|credit|billing|quota|usage limit|api key", re.IGNORECASE)


class Ending(NamedTuple):
    """How a request ended."""

    kind: Literal["done", "refused", "outage", "over the cap"]
    """A conversation that is `refused` may be the policy's doing, and counts against it. An `outage` does not."""
    error: str = ""


def failure(error: str) -> Ending:
    is_refusal = _CONVERSATION_FAULT.search(error) and not _ACCOUNT_FAULT.search(error)
    return Ending("refused" if is_refusal else "outage", error or "it stopped without a word")


@dataclass(frozen=True)
class TrialFolder:
    """The scratch folder that is all of a trial's own."""

    folder: Path
    sandbox: Sandbox
    environment: dict[str, str]
    """Without credentials."""

    @property
    def workspace(self) -> Path:
        return self.folder / "project"

    @property
    def python_path(self) -> str:
        """For the agent's commands only: our hooks must not import the project."""
        return python_path(self.workspace, self.environment)


class Driver(ABC):
    program: ClassVar[str]
    credentials: ClassVar[tuple[str, ...]]
    """Variables, of which one must be set. They reach the assistant in its environment, and are written nowhere."""
    login_hint: ClassVar[str] = ""
    transcripts: ClassVar[str]
    """A glob in the trial's home."""
    smallest_window_tokens: ClassVar[int] = 0

    def __init__(self, stage: TrialFolder, setup: TrialSetup, budget_usd: float | None, session_id: str = "") -> None:
        """With a `session_id` it goes on with that conversation."""
        self.stage, self.setup, self.budget_usd, self.session_id = stage, setup, budget_usd, session_id
        self.totals: ClientTotals = {}
        self.compacting_seconds: float | None = None
        """On its own compactions, where it says."""
        self.answered_at: list[float] = []
        """When the model had finished each request."""
        self.process: Process | None = None

    @classmethod
    def checked_version(cls, sandbox: Sandbox) -> str:
        """Raises if a trial could not start."""
        if not shutil.which(cls.program):
            raise CompactError(f"`{cls.program}` is not on the PATH.")
        if not any(map(os.environ.get, cls.credentials)):
            names = " or ".join(cls.credentials)
            raise CompactError(f"Set {names}. Trials have an empty config, so your login is not used.{cls.login_hint}")
        with scratch_folder() as folder:
            command, environment = (
                sandbox.around(system.runnable([cls.program, "--version"]), folder),
                sandbox.environment(folder),
            )
            done = subprocess.run(command, cwd=folder, env=environment, input="", capture_output=True, text=True)
        if done.returncode or not (found := re.search(r"\d+(\.\d+)+", done.stdout)):
            cure = "\nIf it needs a folder that the sandbox hides, name that with --share." * bool(sandbox.bubblewrap)
            raise CompactError(f"`{cls.program} --version` failed: {done.stderr.strip()[:1_000]}{cure}")
        return found[0]

    @abstractmethod
    def send(self, request: str) -> None: ...

    @abstractmethod
    def wait(self, seconds: float) -> Ending | None:
        """None if the request has not ended yet. It may come back early."""

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process = None

    def _start(self, command: Sequence[str], variables: dict[str, str]) -> Process:
        stage = self.stage
        return Process(stage.sandbox.around(command, stage.folder), stage.workspace, stage.environment | variables)


def event_in(line: str | None) -> dict[str, Any]:
    try:
        event = json.loads(line or "")
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


def passed_on(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}
