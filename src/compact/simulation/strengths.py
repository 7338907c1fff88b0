"""What each strength of the default policy would have done on this user's own history."""

import time
from contextlib import ExitStack
from statistics import median

from msgspec import Struct

from compact.policies import DEFAULT_POLICY, policy_named
from compact.simulation import Simulation, simulate, simulate_recent, totals
from compact.simulation.replay import Setup, SimulatedRoute
from compact.workspace import open_workspace

_LARGEST_TRANSCRIPT_BYTES = 16 * 2**20
_MOST_SECONDS = 10
"""Someone is waiting to install. Older sessions are left out once this has passed."""


class StrengthResult(Struct, frozen=True):
    strength: str
    sessions: int
    saving_percent: float | None
    calls_per_cut: float | None
    first_cut_tokens: float | None
    """The median size of the context at a session's first cut."""


def compare_strengths(route: SimulatedRoute) -> list[StrengthResult]:
    """One for each strength, on the same sessions. Empty without a history."""
    setup, deadline = Setup(route), time.monotonic() + _MOST_SECONDS
    found: dict[str, list[Simulation]] = {name: [] for name in policy_named(DEFAULT_POLICY).strengths}
    with ExitStack() as stack:
        first, *others = (
            stack.enter_context(open_workspace(policies={DEFAULT_POLICY: {"strength": name}})) for name in found
        )
        for newest in simulate_recent(first, [DEFAULT_POLICY], setup, max_bytes=_LARGEST_TRANSCRIPT_BYTES):
            each = newest, *(simulate(other, newest.session, [DEFAULT_POLICY], setup) for other in others)
            for simulations, simulation in zip(found.values(), each, strict=True):
                simulations.append(simulation)
            if time.monotonic() > deadline:
                break
    return [_trial(name, simulations) for name, simulations in found.items() if simulations]


def _trial(strength: str, simulations: list[Simulation]) -> StrengthResult:
    [total], outcomes = totals(simulations), (simulation.outcomes[0] for simulation in simulations)
    firsts = [each.curve[max(each.cut_calls[0] - 1, 0)] for each in outcomes if each.cut_calls]
    calls_per_cut = total.calls / total.cuts_consumed if total.cuts_consumed else None
    return StrengthResult(
        strength, len(simulations), total.saving_percent, calls_per_cut, median(firsts) if firsts else None
    )
