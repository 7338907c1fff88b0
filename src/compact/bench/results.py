"""From trials to figures. Repeats are averaged within a transition first, so that none counts twice."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from compact.bench.best_of_k import BestOfK, best_of_k
from compact.bench.intervals import Estimate, Spread, estimate, spread
from compact.bench.trials import CutCounts, Trial, TrialSetup, check_one_task, scored
from compact.errors import CompactError

K = TypeVar("K", bound=Hashable)
Verdict = Literal["higher", "lower", "no clear difference", "too few transitions"]

MEASURES: dict[str, Callable[[Trial], float | None]] = {
    "accuracy": lambda trial: trial.fixed / trial.tests_to_fix,
    "regressions": lambda trial: len(trial.broken),
    "cost_usd": lambda trial: None if trial.bill.unpriced_models else trial.bill.usd,
    "wall_seconds": lambda trial: trial.wall_seconds,
}


class PolicyResult(Struct, frozen=True, kw_only=True):
    policy: str
    transitions: int
    trials: int
    accuracy: Estimate
    """Tests fixed, of all that were to be fixed."""
    fully_passed: float
    """Transitions with every test fixed and none broken. One that passed in half its repeats counts as half."""
    repeats: int
    """The k of the next figure: the fewest that any transition has."""
    passed_in_any_repeat: int
    regressions: float
    """This and the following, up to the cache, are for one trial."""
    wall_seconds: float
    blocked_seconds: float | None
    cost_usd: float | None
    cost_is_partial: bool
    summaries_usd: float
    cache_hit_rate: float | None
    cuts: CutCounts
    """In all its trials."""
    trials_without_compaction: int
    seconds: dict[str, Spread | None]
    """Of a `trial`, of a `request`, and `blocked` in a trial. None where a time is unknown."""
    overlapped_share: float | None
    """Of the time spent on our summaries, the share in which the agent went on working."""


class Difference(Struct, frozen=True):
    """The policy less the baseline, on the transitions that both have. Each transition weighs the same."""

    policy: str
    baseline: str
    measure: str
    difference: Estimate
    verdict: Verdict


class Comparison(Struct, frozen=True, kw_only=True):
    """Of the trials that share a setup."""

    setup: TrialSetup
    baseline: str
    transitions: int
    policies: list[PolicyResult]
    differences: list[Difference]
    best_of_k: list[BestOfK]
    trials: list[Trial]
    unfinished: list[Trial]
    """Attempts that gave no score, and that are in no figure but the next."""
    spent_usd: float | None
    spent_is_partial: bool


def compare(attempts: Sequence[Trial], baseline: str | None = None) -> list[Comparison]:
    check_one_task(attempts)
    policies = sorted({trial.policy for trial in attempts if trial.state == "scored"})
    if baseline and baseline not in policies:
        raise CompactError(f"No scored trial has the policy {baseline!r}. There are: {', '.join(policies) or 'none'}.")
    return [_comparison(group, baseline) for group in _grouped(attempts, lambda trial: trial.setup).values()]


def _comparison(attempts: list[Trial], wanted: str | None) -> Comparison:
    trials = sorted(scored(attempts), key=lambda trial: (trial.transition_name, trial.policy, trial.repeat))
    by_policy = dict(sorted(_grouped(trials, lambda trial: trial.policy).items()))
    baseline = next((name for name in (wanted, "none", "summary", "window", *by_policy) if name in by_policy), "")
    order = sorted(by_policy, key=lambda name: name != baseline)
    spent_usd, is_partial = sum(t.bill.priced_usd for t in attempts), any(t.bill.is_partial for t in attempts)
    return Comparison(
        setup=attempts[0].setup,
        baseline=baseline,
        transitions=len({trial.transition for trial in trials}),
        policies=[_result(name, by_policy[name]) for name in order],
        differences=[
            difference
            for name in order[1:]
            for measure in MEASURES
            if (difference := _difference(by_policy[name], by_policy[baseline], measure))
        ],
        best_of_k=best_of_k({name: _grouped(by_policy[name], lambda t: t.transition) for name in order}, baseline),
        trials=trials,
        unfinished=[trial for trial in attempts if trial.state not in ("scored", "shared")],
        spent_usd=None if is_partial and not spent_usd else spent_usd,
        spent_is_partial=is_partial,
    )


def _result(policy: str, trials: list[Trial]) -> PolicyResult:
    groups = list(_grouped(trials, lambda trial: trial.transition).values())
    repeats = min(map(len, groups))

    def mean(measure: Callable[[Trial], float]) -> float:
        return fmean(fmean(map(measure, group)) for group in groups)

    shares = [fmean(trial.fixed / trial.tests_to_fix for trial in group) for group in groups]
    accuracy = estimate(shares, [group[0].tests_to_fix for group in groups])
    if bounds := accuracy.interval:
        accuracy = replace(accuracy, interval=(max(bounds[0], 0), min(bounds[1], 1)))
    prompt_tokens = mean(lambda trial: trial.bill.prompt_tokens)
    is_timed = all(trial.blocked_seconds is not None for trial in trials)
    summary_seconds = sum(trial.summary_seconds for trial in trials)
    return PolicyResult(
        policy=policy,
        transitions=len(groups),
        trials=len(trials),
        accuracy=accuracy,
        fully_passed=len(groups) * mean(lambda trial: trial.is_fully_passed),
        repeats=repeats,
        passed_in_any_repeat=sum(any(trial.is_fully_passed for trial in group[:repeats]) for group in groups),
        regressions=mean(lambda trial: len(trial.broken)),
        wall_seconds=mean(lambda trial: trial.wall_seconds),
        blocked_seconds=mean(lambda trial: trial.blocked_seconds or 0) if is_timed else None,
        cost_usd=None if all(t.bill.usd is None for t in trials) else mean(lambda trial: trial.bill.priced_usd),
        cost_is_partial=any(trial.bill.is_partial for trial in trials),
        summaries_usd=mean(lambda trial: trial.bill.summaries_usd),
        cache_hit_rate=mean(lambda trial: trial.bill.cache_read_tokens) / prompt_tokens if prompt_tokens else None,
        cuts=CutCounts(**dict(zip(CutCounts.__struct_fields__, _column_sums(t.cuts for t in trials), strict=True))),
        trials_without_compaction=sum(not trial.has_tested_compaction for trial in trials),
        seconds={
            "trial": spread([trial.wall_seconds for trial in trials]),
            "request": spread([seconds for trial in trials for seconds in trial.request_seconds]),
            "blocked": spread([trial.blocked_seconds or 0 for trial in trials]) if is_timed else None,
        },
        overlapped_share=sum(t.overlapped_seconds for t in trials) / summary_seconds if summary_seconds else None,
    )


def _difference(trials: list[Trial], baseline: list[Trial], measure: str) -> Difference | None:
    ours, theirs = (_by_transition(side, MEASURES[measure]) for side in (trials, baseline))
    if not (pairs := [value - theirs[transition] for transition, value in ours.items() if transition in theirs]):
        return None
    difference = estimate(pairs)
    verdict: Verdict = "too few transitions"
    if bounds := difference.interval:
        verdict = "higher" if bounds[0] > 1e-9 else "lower" if bounds[1] < -1e-9 else "no clear difference"
    return Difference(trials[0].policy, baseline[0].policy, measure, difference, verdict)


def _by_transition(trials: list[Trial], measure: Callable[[Trial], float | None]) -> dict[str, float]:
    """Without the transitions in which some value is unknown."""
    groups = _grouped(trials, lambda trial: trial.transition)
    values = {transition: [*map(measure, group)] for transition, group in groups.items()}
    return {
        transition: fmean(value or 0 for value in found) for transition, found in values.items() if None not in found
    }


def _column_sums(rows: Iterable[Struct]) -> list[int]:
    return [sum(column) for column in zip(*map(astuple, rows), strict=True)]


def _grouped(trials: Iterable[Trial], key: Callable[[Trial], K]) -> dict[K, list[Trial]]:
    groups: dict[K, list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups
