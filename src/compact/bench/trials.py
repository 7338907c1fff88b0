"""One file for each attempt at a trial. It holds all that a report needs, and its name is unique on any machine."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from compact.bench import stored
from compact.errors import CompactError
from compact.history.usage import Usage

MIN_CUTS = 2
_FILE_NAME = re.compile(r"\w+-\d+-[0-9a-f]{8,}.*\.json")
_MOST_LEVELS = 3

SHARED_START = "start"
"""Stands for the policy in the part of a paired continuation that all policies share. Nothing cuts there."""

State = Literal["running", "interrupted", "over the cap", "failed", "shared", "too short", "unscored", "scored"]
"""Only the last two hold the agent's whole work. A shared start ends as `shared`, or as `too short` if no request is
left when it reaches the threshold. An attempt in any other state is run again."""

_Count = Annotated[int, Meta(ge=0, le=10**15)]
_Amount = Annotated[float, Meta(ge=0, le=1e15)]
_Hex = Annotated[str, Meta(pattern="^[0-9a-f]{8,64}$")]

log = logging.getLogger(__name__)


class TrialSetup(Struct, frozen=True, kw_only=True):
    """What trials must share in order to be compared."""

    assistant: str
    model: str
    deadline_seconds: _Amount
    output_reserve_tokens: int
    window_tokens: int | None = None
    threshold_tokens: int | None = None
    settings: str = ""
    """A digest of the config's tables for policies, prices and the summariser."""
    is_paired: bool = False
    """The policies go on from one shared conversation and tree."""
    fewest_shared_requests: int = 0


class TrialBill(Struct, frozen=True, kw_only=True):
    """Every call that is known to have been made, at list prices."""

    priced_usd: _Amount = 0
    summaries_usd: _Amount = 0
    """The part that paid for our summaries, whether they were consumed or not."""
    unlogged_usd: _Amount = 0
    """The part that only the assistant's own total shows, such as its own compactions."""
    unpriced_models: tuple[str, ...] = ()
    has_unmeasured_calls: bool = False
    """Some call may have been billed without reporting its usage."""
    calls: _Count = 0
    prompt_tokens: _Count = 0
    cache_read_tokens: _Count = 0
    output_tokens: _Count = 0

    @property
    def is_partial(self) -> bool:
        return bool(self.unpriced_models) or self.has_unmeasured_calls

    @property
    def usd(self) -> float | None:
        return None if self.is_partial and not self.priced_usd else self.priced_usd


class CutCounts(Struct, frozen=True, kw_only=True):
    started: _Count = 0
    applied: _Count = 0
    consumed: _Count = 0
    native: _Count = 0
    """The assistant's own compactions."""


class AfterRequest(Struct, frozen=True, kw_only=True):
    """The workspace after one request."""

    tree: _Hex
    seconds: _Amount
    """Since the trial began."""
    error: str = ""
    fixed: _Count = 0
    regressions: _Count = 0


class Rollout(Struct, frozen=True):
    """All that the selector may know of a trial. Nothing in it comes from the hidden tests."""

    sketch: Annotated[str, Meta(pattern="^[0-9a-f]*$")]
    """The smallest hashes of the pieces of its patch to the source."""
    visible_failures: _Count


class Trial(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    attempt: _Hex
    state: State
    note: str = ""
    transition: str
    transition_name: str
    task: str
    setup: TrialSetup
    policy: str
    repeat: int
    started_at: float
    assistant_version: str
    is_sandboxed: bool
    tests_to_fix: Annotated[int, Meta(ge=1, le=10**9)]
    tests_to_keep: _Count
    requests: _Count
    progress: tuple[AfterRequest, ...] = ()
    has_met_deadline: bool = True
    wall_seconds: _Amount = 0
    blocked_seconds: _Amount | None = 0
    """None if the assistant compacted by itself and does not say for how long."""
    bill: TrialBill = TrialBill()
    cuts: CutCounts = CutCounts()
    unfixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    ignored_edits: tuple[str, ...] = ()
    summary_seconds: _Amount = 0
    """Spent on writing our summaries."""
    overlapped_seconds: _Amount = 0
    """The part of that in which the agent went on working."""
    rollout: Rollout | None = None
    session: str = ""
    """The assistant's id for the conversation."""
    client_totals: dict[str, Usage] = {}
    """By model, as the assistant itself counts. It goes on counting from these when it resumes the conversation."""
    start: _Hex | None = None
    """The attempt that it went on from. Its bill and times leave that out, but `progress` begins with it."""
    shared_requests: _Count = 0

    @property
    def key(self) -> "TrialKey":
        return TrialKey(self.transition, self.setup, self.policy, self.repeat)

    @property
    def name(self) -> str:
        return f"{self.policy}-{self.repeat}-{self.attempt}"

    @property
    def fixed(self) -> int:
        return self.tests_to_fix - len(self.unfixed)

    @property
    def request_seconds(self) -> list[float]:
        ends = [0, *(after.seconds for after in self.progress[self.shared_requests :])]
        return [end - begin for begin, end in pairwise(ends)]

    @property
    def is_fully_passed(self) -> bool:
        return not self.unfixed and not self.broken

    @property
    def has_tested_compaction(self) -> bool:
        """Under `none`, the assistant's own compaction is what is tested. After a shared start it stands for no cut."""
        if self.start:
            return self.policy == "none" or self.cuts.consumed > 0
        return (self.cuts.native if self.policy == "none" else self.cuts.consumed) >= MIN_CUTS


class TrialKey(NamedTuple):
    transition: str
    setup: TrialSetup
    policy: str
    repeat: int

    @property
    def of_start(self) -> "TrialKey":
        """That of its shared start, or its own if it has none."""
        return self._replace(policy=SHARED_START) if self.setup.is_paired else self


def load_trials(paths: Iterable[Path]) -> list[Trial]:
    """Oldest first. Of several copies of one attempt, the one that got furthest."""
    trials = [stored.load(file, Trial, "a trial's file") for path in paths for file in _files(path)]
    trials.sort(key=lambda trial: (trial.state == "scored", trial.wall_seconds))
    return sorted({trial.attempt: trial for trial in trials}.values(), key=lambda trial: trial.started_at)


def save_trial(folder: Path, trial: Trial) -> Trial:
    stored.save(folder / f"{trial.name}.json", trial)
    return trial


def scored(trials: Iterable[Trial]) -> list[Trial]:
    """Each trial once. Taking the first of two runs leaves no room to pick the better."""
    first: dict[TrialKey, Trial] = {}
    for trial in trials:
        if trial.state == "scored" and first.setdefault(trial.key, trial) is not trial:
            log.warning("%s is left out: it is a later run of the same trial as %s.", trial.name, first[trial.key].name)
    return list(first.values())


def check_one_task(trials: Iterable[Trial]) -> None:
    tasks: dict[str, str] = {}
    for trial in trials:
        if tasks.setdefault(trial.transition, trial.task) != trial.task:
            raise CompactError(
                f"The trials of {trial.transition_name} had different requests or tests, so they cannot be reported "
                "together. Prepare a transition once, and copy its folder to each machine."
            )


def _files(path: Path, levels: int = _MOST_LEVELS) -> Iterator[Path]:
    """Takes a trial's file, a transition's folder, or folders of either, such as one from each machine."""
    if not path.is_dir():
        yield path
    elif (path / "requests.json").exists() or (path / "trials").is_dir():
        yield from sorted(path.glob("trials/[!.]*.json"))
    else:
        for inner in sorted(path.glob("[!.]*")):
            if levels and inner.is_dir():
                yield from _files(inner, levels - 1)
            elif _FILE_NAME.fullmatch(inner.name):
                yield inner
