"""One file for each attempt at a trial. It holds all that a report needs, and its name is unique on any machine."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from compact.bench import stored
from compact.errors import CompactError

MIN_CUTS = 2
_FILE_NAME = re.compile(r"\w+-\d+-[0-9a-f]{8,}.*\.json")
_MOST_LEVELS = 3

State = Literal["running", "interrupted", "over the cap", "failed", "unscored", "scored"]
"""Only the last two hold the agent's whole work. A trial in any other state is run again from its start."""

_Count = Annotated[int, Meta(ge=0, le=10**15)]
_Amount = Annotated[float, Meta(ge=0, le=1e15)]
_Hex = Annotated[str, Meta(pattern="^[0-9a-f]{8,64}$")]

log = logging.getLogger(__name__)


class Setup(Struct, frozen=True, kw_only=True):
    """What trials must share in order to be compared."""

    assistant: str
    model: str
    deadline_seconds: _Amount
    output_reserve_tokens: int
    window_tokens: int | None = None
    threshold_tokens: int | None = None
    settings: str = ""
    """A digest of the config's tables for policies, prices and the summariser."""


class Bill(Struct, frozen=True, kw_only=True):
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


class Progress(Struct, frozen=True, kw_only=True):
    """The workspace after one request."""

    tree: _Hex
    seconds: _Amount
    """Since the trial began."""
    error: str = ""
    fixed: _Count = 0
    regressions: _Count = 0


class Trial(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    attempt: _Hex
    state: State
    note: str = ""
    transition: str
    transition_name: str
    task: str
    setup: Setup
    policy: str
    repeat: int
    started_at: float
    assistant_version: str
    is_sandboxed: bool
    tests_to_fix: Annotated[int, Meta(ge=1, le=10**9)]
    tests_to_keep: _Count
    requests: _Count
    progress: tuple[Progress, ...] = ()
    has_met_deadline: bool = True
    wall_seconds: _Amount = 0
    blocked_seconds: _Amount | None = 0
    """None if the assistant compacted by itself and does not say for how long."""
    bill: Bill = Bill()
    cuts: CutCounts = CutCounts()
    unfixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    ignored_edits: tuple[str, ...] = ()

    @property
    def key(self) -> "Key":
        return Key(self.transition, self.setup, self.policy, self.repeat)

    @property
    def name(self) -> str:
        return f"{self.policy}-{self.repeat}-{self.attempt}"

    @property
    def fixed(self) -> int:
        return self.tests_to_fix - len(self.unfixed)

    @property
    def is_fully_passed(self) -> bool:
        return not self.unfixed and not self.broken

    @property
    def has_tested_compaction(self) -> bool:
        """Under `none`, the assistant's own compaction is what is tested."""
        return (self.cuts.native if self.policy == "none" else self.cuts.consumed) >= MIN_CUTS


class Key(NamedTuple):
    transition: str
    setup: Setup
    policy: str
    repeat: int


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
    first: dict[Key, Trial] = {}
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
