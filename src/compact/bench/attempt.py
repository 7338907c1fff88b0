"""Takes one agent through the requests. Its file is kept current, so that money spent is known after any crash."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from msgspec.structs import replace

from compact.bench.drivers import DRIVERS
from compact.bench.drivers.base import Driver, Ending, Stage, passed_on
from compact.bench.meter import Measurement, Meter
from compact.bench.plans import Job, Plan, summariser_keys, trial_config
from compact.bench.sandbox import scratch_folder
from compact.bench.trials import Progress, State, Trial, save_trial
from compact.files import replace_file
from compact.wiki.redaction import redact
from compact.wording import counted, dollars, duration, one_line

INTRODUCTION = (
    "You will get {count} for the project in this folder, one at a time. Make each change in its source. "
    "Nobody can answer questions, so decide for yourself. Do not look up or download a later release of it.\n\n"
)
_READ_EVERY_SECONDS = 0.25
_TELL_EVERY_SECONDS = 60
_SHORTEST_SECRET_CHARS = 8


class _Stop(Exception):
    def __init__(self, state: State, note: str) -> None:
        self.state, self.note = state, note


def attempt(plan: Plan, job: Job, tell: Callable[[str], None]) -> Trial:
    """The trial comes back unscored if the agent got through it, or ran out of time."""
    transition, expected = job.transition, job.transition.manifest.expected
    trial = Trial(
        attempt=os.urandom(5).hex(),
        state="running",
        transition=transition.id,
        transition_name=transition.manifest.name,
        task=transition.task,
        setup=plan.setup,
        policy=job.key.policy,
        repeat=job.key.repeat,
        started_at=time.time(),
        assistant_version=plan.assistant_version,
        is_sandboxed=bool(plan.sandbox.bubblewrap),
        tests_to_fix=len(expected.to_fix),
        tests_to_keep=len(expected.to_keep),
        requests=len(transition.requests),
    )
    save_trial(transition.layout.trials, trial)
    with (
        _stage(plan, job, trial) as stage,
        closing(Meter(plan.setup.assistant, stage.folder, stage.environment)) as meter,
    ):
        return _Attempt(plan, job, trial, stage, meter, tell).run()


@contextmanager
def _stage(plan: Plan, job: Job, trial: Trial) -> Iterator[Stage]:
    with scratch_folder(trial.attempt) as folder:
        own = {"COMPACT_HOME": str(folder / "compact"), "COMPACT_POLICY": trial.policy}
        if plan.setup.threshold_tokens:
            own["COMPACT_THRESHOLD"] = str(plan.setup.threshold_tokens)
        stage = Stage(folder, plan.sandbox, plan.sandbox.environment(folder) | summariser_keys(plan.config) | own)
        replace_file(folder / "compact/config.toml", tomlkit.dumps(trial_config(plan.config, trial.policy)).encode())
        shutil.copytree(job.transition.layout.workspace, stage.workspace, symlinks=True)
        yield stage


class _Attempt:
    def __init__(
        self, plan: Plan, job: Job, trial: Trial, stage: Stage, meter: Meter, tell: Callable[[str], None]
    ) -> None:
        self._plan, self._transition, self._trial, self._stage, self._meter = plan, job.transition, trial, stage, meter
        self._budget_usd = plan.cap_usd - plan.spent_usd()
        # The assistant knows nothing of the user's own prices.
        own_budget_usd = None if plan.config.prices else self._budget_usd
        self._driver: Driver = DRIVERS[plan.setup.assistant](stage, plan.setup, own_budget_usd)
        names = (*self._driver.credentials, "ANTHROPIC_CUSTOM_HEADERS", *summariser_keys(plan.config))
        self._secrets = [value for value in passed_on(*names).values() if len(value) >= _SHORTEST_SECRET_CHARS]
        self._reading, self._began, self._is_mid_request = Measurement(), time.monotonic(), False
        self._tell, self._told_at = tell, self._began

    def run(self) -> Trial:
        state: State = "interrupted"
        note = ""
        try:
            self._meter.read({})  # Its start is not the agent's time.
            self._began = time.monotonic()
            self._converse()
            self._await_summary()
            state = "unscored"
        except _Stop as stop:
            state, note = stop.state, stop.note
        finally:
            self._driver.close()
            self._read()
            bill = self._trial.bill
            is_cut_short = self._is_mid_request or self._reading.is_summarising
            bill = replace(bill, has_unmeasured_calls=bill.has_unmeasured_calls or is_cut_short)
            self._update(state=state, note=note, bill=bill)
            self._keep_logs()
        return self._trial

    def _converse(self) -> None:
        requests = self._transition.requests
        for number, request in enumerate(requests, 1):
            opening = INTRODUCTION.format(count=counted(len(requests), "request")) if number == 1 else ""
            self._check_cap()
            ending = self._ask(f"{opening}Request {number} of {len(requests)}:\n\n{request}")
            seconds = time.monotonic() - self._began
            if ending is None:
                self._driver.close()
            self._read()
            error = self._scrubbed(one_line(ending.error))[:500] if ending else "the deadline passed"
            if ending and ending.kind == "over the cap":
                raise _Stop("over the cap", "the cap was reached")
            # Before any answer there is no conversation that a policy could have spoiled.
            if (ending and ending.kind == "outage") or (error and not self._trial.bill.prompt_tokens):
                raise _Stop("failed", f"`{self._driver.program}` failed: {error}")
            tree = self._transition.layout.store.snapshot(self._stage.workspace, self._transition.manifest.base.tree)
            progress = (*self._trial.progress, Progress(tree=tree, seconds=seconds, error=error))
            self._update(progress=progress, wall_seconds=seconds, has_met_deadline=ending is not None)
            self._tell_progress(number, f"ended early: {error}" if error else "done")
            if ending is None:
                return

    def _ask(self, request: str) -> Ending | None:
        """None if the deadline came first."""
        deadline, read_at = self._began + self._plan.setup.deadline_seconds, time.monotonic()
        self._is_mid_request = True
        self._driver.send(request)
        while (now := time.monotonic()) < deadline:
            if ending := self._driver.wait(min(deadline - now, _READ_EVERY_SECONDS)):
                self._is_mid_request = False
                return ending
            if now - read_at >= _READ_EVERY_SECONDS:
                self._read()
                self._check_cap()
                read_at = time.monotonic()
            if now - self._told_at >= _TELL_EVERY_SECONDS:
                self._tell_progress(len(self._trial.progress) + 1, "under way")
        return None

    def _tell_progress(self, number: int, status: str) -> None:
        trial, self._told_at = self._trial, time.monotonic()
        so_far = (
            f"{duration(self._told_at - self._began)}, {dollars(trial.bill.usd)}, {counted(trial.cuts.consumed, 'cut')}"
        )
        self._tell(f"  request {number} of {trial.requests} {status} ({so_far} so far)")

    def _await_summary(self) -> None:
        """One that is still being written will never be consumed, but it is paid for."""
        deadline = time.monotonic() + self._plan.config.summariser.timeout_seconds
        while self._reading.is_summarising and self._driver.process and time.monotonic() < deadline:
            if self._driver.wait(_READ_EVERY_SECONDS):
                return
            self._read()

    def _check_cap(self) -> None:
        bill = self._trial.bill
        if bill.unpriced_models:
            models = ", ".join(bill.unpriced_models)
            raise _Stop("failed", f"the price of {models} is unknown, so the cap cannot be kept. Set it under [prices]")
        if bill.priced_usd >= self._budget_usd:
            raise _Stop("over the cap", "the cap was reached")

    def _read(self) -> None:
        self._reading = reading = self._meter.read(self._driver.totals)
        trial, blocked_seconds = self._trial, self._blocked_seconds()
        if (reading.bill, reading.cuts, blocked_seconds) != (trial.bill, trial.cuts, trial.blocked_seconds):
            self._update(bill=reading.bill, cuts=reading.cuts, blocked_seconds=blocked_seconds)

    def _blocked_seconds(self) -> float | None:
        reading, own_seconds = self._reading, self._driver.compacting_seconds
        if reading.cuts.native and own_seconds is None:
            return None
        # Headless, neither assistant takes the next request while a background summary is being written.
        pauses = self._driver.answered_at[: self._trial.requests - 1]
        waits = (ended - at for at in pauses for began, ended in reading.background if began <= at < ended)
        return reading.blocked_seconds + (own_seconds or 0) + sum(waits)

    def _update(self, **changes: Any) -> None:
        self._trial = save_trial(self._transition.layout.trials, replace(self._trial, **changes))

    def _keep_logs(self) -> None:
        folder, home = self._stage.folder, Path(self._stage.environment["HOME"])
        kept = self._transition.layout.trials / self._trial.name
        for path in (*home.glob(self._driver.transcripts), folder / "compact/compact.log"):
            # The agent could have put a link to anything there.
            if path.is_file() and path.resolve().is_relative_to(folder):
                replace_file(kept / path.name, self._without_secrets(path.read_text("utf-8", "replace")).encode())

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text

    def _scrubbed(self, error: str) -> str:
        """Providers quote parts of a wrong key."""
        return redact(self._without_secrets(error))
