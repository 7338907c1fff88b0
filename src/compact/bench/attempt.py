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
from compact.bench.drivers.base import Driver, Ending, TrialFolder, passed_on
from compact.bench.meter import Measurement, Meter, beyond
from compact.bench.plans import Job, RunPlan, summariser_keys, trial_config
from compact.bench.sandbox import scratch_folder
from compact.bench.shared_starts import restore_start, save_start
from compact.bench.trials import SHARED_START, AfterRequest, State, Trial, save_trial
from compact.files import replace_file
from compact.history.usage import Usage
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


def attempt(plan: RunPlan, job: Job, start: Trial | None, tell: Callable[[str], None]) -> Trial:
    """The trial comes back unscored if the agent got through it, or ran out of time. It goes on from `start`."""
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
    if start:
        shared = len(start.progress)
        trial = replace(
            trial, start=start.attempt, session=start.session, progress=start.progress, shared_requests=shared
        )
        tell(f"  going on after request {shared}")
    save_trial(transition.layout.trials, trial)
    with (
        _stage(plan, job, trial, start) as stage,
        closing(Meter(plan.setup.assistant, trial.started_at, stage.folder, stage.environment)) as meter,
    ):
        return _Attempt(plan, job, trial, start, stage, meter, tell).run()


@contextmanager
def _stage(plan: RunPlan, job: Job, trial: Trial, start: Trial | None) -> Iterator[TrialFolder]:
    policy = "none" if trial.policy == SHARED_START else trial.policy
    # A conversation goes on at the path where it began, since that path is in its prompt and its commands.
    with scratch_folder(trial.start or trial.attempt) as folder:
        own = {"COMPACT_HOME": str(folder / "compact"), "COMPACT_POLICY": policy}
        if plan.setup.threshold_tokens:
            own["COMPACT_THRESHOLD"] = str(plan.setup.threshold_tokens)
        stage = TrialFolder(folder, plan.sandbox, plan.sandbox.environment(folder) | summariser_keys(plan.config) | own)
        replace_file(folder / "compact/config.toml", tomlkit.dumps(trial_config(plan.config, policy)).encode())
        if start:
            restore_start(job.transition.layout, start, folder)
        else:
            shutil.copytree(job.transition.layout.workspace, stage.workspace, symlinks=True)
        yield stage


class _Attempt:
    def __init__(
        self,
        plan: RunPlan,
        job: Job,
        trial: Trial,
        start: Trial | None,
        stage: TrialFolder,
        meter: Meter,
        tell: Callable[[str], None],
    ) -> None:
        self._plan, self._transition, self._trial, self._stage, self._meter = plan, job.transition, trial, stage, meter
        self._budget_usd = plan.cap_usd - plan.spent_usd()
        # The assistant knows nothing of the user's own prices.
        own_budget_usd = None if plan.config.prices else self._budget_usd + (start.bill.priced_usd if start else 0)
        self._earlier_totals = start.client_totals if start else {}
        self._driver: Driver = DRIVERS[plan.setup.assistant](stage, plan.setup, own_budget_usd, trial.session)
        names = (*self._driver.credentials, "ANTHROPIC_CUSTOM_HEADERS", *summariser_keys(plan.config))
        self._secrets = [value for value in passed_on(*names).values() if len(value) >= _SHORTEST_SECRET_CHARS]
        self._measured, self._began, self._is_mid_request = Measurement(), time.monotonic(), False
        self._tell, self._told_at = tell, self._began

    def run(self) -> Trial:
        state: State = "interrupted"
        note = ""
        try:
            self._meter.read({})  # Its start is not the agent's time.
            self._began = time.monotonic()
            self._converse()
            self._await_summary()
            state = self._save_start() if self._trial.policy == SHARED_START else "unscored"
        except _Stop as stop:
            state, note = stop.state, stop.note
        finally:
            self._driver.close()
            self._read()
            bill = self._trial.bill
            is_cut_short = self._is_mid_request or self._measured.is_summarising
            bill = replace(bill, has_unmeasured_calls=bill.has_unmeasured_calls or is_cut_short)
            self._update(
                state=state, note=note, bill=bill, session=self._driver.session_id, client_totals=self._driver.totals
            )
            self._keep_logs()
        return self._trial

    def _save_start(self) -> State:
        if not self._is_at_fork():
            return "too short"
        self._driver.close()
        save_start(self._stage.folder, self._transition.layout, self._trial, self._secrets)
        return "shared"

    def _is_at_fork(self) -> bool:
        trial = self._trial
        is_large = self._measured.context_tokens >= (trial.setup.threshold_tokens or 0)
        return (
            is_large
            and trial.has_met_deadline
            and trial.setup.fewest_shared_requests <= len(trial.progress) < trial.requests
        )

    def _converse(self) -> None:
        requests, done = self._transition.requests, self._trial.shared_requests
        for number, request in enumerate(requests[done:], done + 1):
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
            if (ending and ending.kind == "outage") or (error and not self._trial.bill.prompt_tokens and not done):
                raise _Stop("failed", f"`{self._driver.program}` failed: {error}")
            tree = self._transition.layout.store.snapshot(self._stage.workspace, self._transition.manifest.base.tree)
            progress = (*self._trial.progress, AfterRequest(tree=tree, seconds=seconds, error=error))
            self._update(progress=progress, wall_seconds=seconds, has_met_deadline=ending is not None)
            self._tell_progress(number, f"ended early: {error}" if error else "done")
            if ending is None or (self._trial.policy == SHARED_START and self._is_at_fork()):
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
        shared = "shared " * (trial.policy == SHARED_START)
        self._tell(f"  {shared}request {number} of {trial.requests} {status} ({so_far} so far)")

    def _await_summary(self) -> None:
        """One that is still being written will never be consumed, but it is paid for."""
        deadline = time.monotonic() + self._plan.config.summariser.timeout_seconds
        while self._measured.is_summarising and self._driver.process and time.monotonic() < deadline:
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
        earlier = self._earlier_totals
        totals = {model: beyond(usage, earlier.get(model, Usage())) for model, usage in self._driver.totals.items()}
        self._measured = measured = self._meter.read(totals)
        own_seconds, waited_seconds = self._driver.compacting_seconds, self._waited_seconds()
        background_seconds = sum(ended - began for began, ended in measured.background)
        is_timed = own_seconds is not None or not measured.cuts.native
        figures: dict[str, Any] = {
            "bill": measured.bill,
            "cuts": measured.cuts,
            "blocked_seconds": measured.blocked_seconds + (own_seconds or 0) + waited_seconds if is_timed else None,
            "summary_seconds": measured.blocked_seconds + background_seconds,
            "overlapped_seconds": max(background_seconds - self._waited_seconds(with_last=True), 0),
        }
        if replace(self._trial, **figures) != self._trial:
            self._update(**figures)

    def _waited_seconds(self, with_last: bool = False) -> float:
        """Headless, neither assistant takes the next request while a background summary is being written."""
        pauses = self._driver.answered_at[: self._trial.requests - self._trial.shared_requests - (not with_last)]
        return sum(ended - at for at in pauses for began, ended in self._measured.background if began <= at < ended)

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
