"""Which trials a run consists of, and whether it can start. Nothing here spends money."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from compact.assistants import adapter_named
from compact.bench.drivers import DRIVERS
from compact.bench.preparation import NO_TEST_COMMAND
from compact.bench.sandbox import Access, Sandbox, open_sandbox
from compact.bench.transition import Transition, open_transition
from compact.bench.trials import Trial, TrialKey, TrialSetup, load_trials
from compact.config import Config, names_summariser
from compact.errors import CompactError
from compact.history.refs import digest
from compact.ledger.prices import PriceList
from compact.locations import config_file
from compact.policies import policy_named


class Shard(NamedTuple):
    number: int = 1
    total: int = 1


class Job(NamedTuple):
    transition: Transition
    key: TrialKey

    @property
    def title(self) -> str:
        return f"{self.transition.manifest.name}, {self.key.policy}, repeat {self.key.repeat}"


@dataclass(frozen=True)
class RunPlan:
    jobs: list[Job]
    setup: TrialSetup
    config: Config
    sandbox: Sandbox
    assistant_version: str
    cap_usd: float

    def attempts(self) -> list[Trial]:
        """All that were made at its trials so far, by this run or another."""
        keys = {key for job in self.jobs for key in (job.key, job.key.of_start)}
        folders = {job.transition.layout.folder for job in self.jobs}
        return [trial for trial in load_trials(folders) if trial.key in keys]

    def spent_usd(self) -> float:
        return sum(trial.bill.priced_usd for trial in self.attempts())

    def unfinished(self) -> list[Job]:
        finished = {trial.key for trial in self.attempts() if trial.state in ("scored", "too short")}
        return [job for job in self.jobs if finished.isdisjoint((job.key, job.key.of_start))]


def setup_of(
    config: Config, assistant: str, model: str, deadline_seconds: float, is_paired: bool = False
) -> TrialSetup:
    if is_paired and not config.threshold_tokens:
        raise CompactError("--paired needs --threshold: the size of the context at which the policies part.")
    window, reserve = config.window_tokens, config.output_reserve_tokens
    if window and reserve >= window:
        raise CompactError(f"The output reserve ({reserve:,} tokens) must be smaller than the window ({window:,}).")
    if window and window < (least := DRIVERS[assistant].smallest_window_tokens):
        title = adapter_named(assistant).title
        raise CompactError(f"{title} takes no window under {least:,} tokens. For earlier cuts, use --threshold.")
    return TrialSetup(
        assistant=assistant,
        model=model.strip(),
        deadline_seconds=deadline_seconds,
        output_reserve_tokens=reserve,
        window_tokens=window,
        threshold_tokens=config.threshold_tokens,
        settings=digest(msgspec.json.encode(_tables(config), order="sorted").decode(), digits=8),
        is_paired=is_paired,
    )


def trial_config(config: Config, policy: str) -> dict[str, Any]:
    """The user's settings, with the wiki off: its brief would bring back what the policy had dropped."""
    sizes = {key: getattr(config, key) for key in ("threshold_tokens", "window_tokens", "output_reserve_tokens")}
    return _without_unset({"policy": policy, **sizes, **_tables(config), "wiki": {"learn": False, "brief": False}})


def plan_run(
    folders: Sequence[Path],
    policies: Sequence[str],
    repeats: int,
    shard: Shard,
    *,
    setup: TrialSetup,
    config: Config,
    access: Access,
    cap_usd: float,
) -> RunPlan:
    names = sorted({policy_named(name).name for typed in policies for name in typed.split(",")})
    names = sorted({*names, "none"}) if setup.is_paired else names
    transitions = sorted(map(open_transition, dict.fromkeys(map(Path.resolve, folders))), key=lambda one: one.id)
    if len({transition.id for transition in transitions}) < len(transitions):
        raise CompactError("Two of these folders hold the same two releases. Give each transition once.")
    for transition in transitions:
        _check_runnable(transition)
    _check_prices(config, setup.model)
    hidden = [Path(place) for one in transitions for place in (str(one.layout.folder), *one.manifest.repository)]
    # The workspace of the next transition is this one's answer.
    hidden += [neighbour for one in transitions for neighbour in one.layout.neighbours()]
    sandbox = open_sandbox(access, hidden, " ".join(one.manifest.suite.command for one in transitions))
    version = DRIVERS[setup.assistant].checked_version(sandbox)
    jobs = list(_jobs(transitions, names, repeats, setup))
    # Trials that share a start stay on one machine.
    ours = {*[*dict.fromkeys(job.key.of_start for job in jobs)][shard.number - 1 :: shard.total]}
    return RunPlan([job for job in jobs if job.key.of_start in ours], setup, config, sandbox, version, cap_usd)


def summariser_keys(config: Config) -> dict[str, str]:
    settings = config.summariser
    name = settings.api_key_env or {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}.get(settings.kind, "")
    return {name: os.environ[name]} if name in os.environ else {}


def _jobs(transitions: list[Transition], policies: list[str], repeats: int, setup: TrialSetup) -> Iterator[Job]:
    """Trials that are compared run back to back. They take turns at going first, which warms the cache for the rest."""
    for repeat in range(1, repeats + 1):
        for index, transition in enumerate(transitions):
            first = (index + repeat - 1) % len(policies)
            for policy in (*policies[first:], *policies[:first]):
                yield Job(transition, TrialKey(transition.id, setup, policy, repeat))


def _check_runnable(transition: Transition) -> None:
    layout, manifest = transition.layout, transition.manifest
    if not manifest.expected.to_fix:
        raise CompactError(f"{layout.folder} has no tests to score with. {NO_TEST_COMMAND}")
    if any(trial.task != transition.task for trial in load_trials([layout.folder])):
        raise CompactError(
            f"{layout.requests} has changed since the first trial, and requests are fixed before any run. "
            f"Restore it, or move {layout.trials} away and start again."
        )
    if layout.store.snapshot(layout.workspace, manifest.base.tree) != manifest.base.tree:
        raise CompactError(f"{layout.workspace} is no longer the base. `git status` there shows what to take back.")


def _check_prices(config: Config, model: str) -> None:
    prices = PriceList(config.prices)
    for name in filter(None, (model, config.summariser.model)):
        if not prices.prices(name):
            raise CompactError(
                f"The price of {name!r} is unknown, so the cap could not be kept. Give the model's full name, or put "
                f'its dollars per million tokens into {config_file()}: [prices."{name}"] with `input` and `output`.'
            )
    if not model:
        raise CompactError("--model takes a model's full name.")


def _tables(config: Config) -> dict[str, Any]:
    tables: dict[str, Any] = msgspec.to_builtins(
        {key: getattr(config, key) for key in ("policies", "prices", "summariser")}
    )
    if not names_summariser():
        del tables["summariser"]["kind"]
    return tables


def _without_unset(table: dict[str, Any]) -> dict[str, Any]:
    return {k: _without_unset(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}
