"""What one budget buys under each policy, if it is spent on several repeats and one of them is picked."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean

from msgspec import Struct

from compact.bench.rollouts import picks
from compact.bench.trials import Trial

_MOST_GROUPS = 100


class Score(Struct, frozen=True):
    accuracy: float
    fully_passed: float


class BestOfK(Struct, frozen=True, kw_only=True):
    """Averaged over the ways of taking k of the repeats. The three scores come from the same trials."""

    budget_usd: float
    """For one transition."""
    policy: str
    k: int
    """The most that the budget buys, of the repeats that were run."""
    cost_usd: float
    transitions: int
    picked: Score
    random: Score
    any_of_k: Score
    """The best by the hidden tests, which no selector can beat."""


def best_of_k(repeats: Mapping[str, Mapping[str, Sequence[Trial]]], baseline: str) -> list[BestOfK]:
    """`repeats` is by policy and transition. Only the transitions that every policy has are used."""
    trials = [trial for own in repeats.values() for group in own.values() for trial in group]
    if not trials or any(t.rollout is None or t.setup.is_paired or t.bill.unpriced_models for t in trials):
        return []
    shared = sorted(set.intersection(*map(set, repeats.values())))
    groups = {policy: [own[transition] for transition in shared] for policy, own in repeats.items()}
    most = {policy: min(map(len, own), default=0) for policy, own in groups.items()}
    if max(most.values()) < 2:
        return []
    usd = {policy: fmean(fmean(t.bill.priced_usd for t in group) for group in own) for policy, own in groups.items()}
    if not usd[baseline]:
        return []
    # Budgets are whole numbers of the baseline's trials, up to the one that buys every repeat of every policy.
    largest = math.ceil(max(most[policy] * usd[policy] for policy in groups) / usd[baseline] - 1e-9)
    multiples = {1, largest, *(2**power for power in range(largest.bit_length()))}
    return [
        _row(budget_usd, policy, k, usd[policy], groups[policy])
        for budget_usd in (multiple * usd[baseline] for multiple in sorted(multiples))
        for policy in groups
        if (k := min(most[policy], math.floor(budget_usd / max(usd[policy], 1e-9) + 1e-9)))
    ]


def _row(budget_usd: float, policy: str, k: int, trial_usd: float, repeats: Sequence[Sequence[Trial]]) -> BestOfK:
    groups = [list(_groups(trials, k)) for trials in repeats]

    def score(choose: Callable[[Sequence[Trial]], Sequence[Trial]]) -> Score:
        """Where several are chosen, each is as likely."""
        chosen = [[*map(choose, own)] for own in groups]

        def total(measure: Callable[[Trial], float]) -> float:
            return sum(fmean(fmean(map(measure, tied)) for tied in own) for own in chosen)

        to_fix = sum(trials[0].tests_to_fix for trials in repeats)
        return Score(total(lambda trial: trial.fixed) / to_fix, total(lambda trial: trial.is_fully_passed))

    return BestOfK(
        budget_usd=budget_usd,
        policy=policy,
        k=k,
        cost_usd=k * trial_usd,
        transitions=len(repeats),
        picked=score(lambda group: [group[index] for index in picks([t.rollout for t in group if t.rollout])]),
        random=score(lambda group: group),
        any_of_k=score(lambda group: [max(group, key=lambda trial: (trial.fixed, trial.is_fully_passed))]),
    )


def _groups(trials: Sequence[Trial], k: int) -> Iterator[Sequence[Trial]]:
    if math.comb(len(trials), k) <= _MOST_GROUPS:
        return combinations(trials, k)
    rng = random.Random(0)
    return (rng.sample(trials, k) for _ in range(_MOST_GROUPS))
