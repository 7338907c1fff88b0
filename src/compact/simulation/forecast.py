"""What the default policy would have saved on this user's own history, and how to turn it on."""

import time
from collections import Counter

import msgspec
from msgspec import Struct

from compact import __version__
from compact.assistants import adapter_named
from compact.history.sessions import PROXIED, Session
from compact.ledger.accounts import day_of
from compact.policies import DEFAULT_POLICY
from compact.workspace import Workspace

_LARGEST_TRANSCRIPT_BYTES = 32 * 2**20
"""Nobody asked for the forecast, so it must stay quick and small."""


class Forecast(Struct, frozen=True):
    sessions: int
    saving_usd: float | None
    saving_percent: float | None
    command: str


def forecast(workspace: Workspace) -> Forecast | None:
    """None if no session can be replayed. It takes a few seconds, so it is kept for the day or until a new session."""
    derived, sessions = workspace.ledger.derived, len(workspace.ledger.sessions.revisions())
    settings = workspace.config.chosen(DEFAULT_POLICY)[1]
    basis = f"{__version__} {day_of(time.time())} {sessions} {workspace.prices.basis} {settings}"
    if stored := derived.decoded("forecast", "", basis, Forecast):
        return stored
    if result := _simulated(workspace):
        derived.put("forecast", [("", basis, msgspec.msgpack.encode(result))])
    return result


def _simulated(workspace: Workspace) -> Forecast | None:
    from compact.simulation import simulate_recent, totals

    simulations = list(simulate_recent(workspace, [DEFAULT_POLICY], max_bytes=_LARGEST_TRANSCRIPT_BYTES))
    if not simulations:
        return None
    calls: Counter[str] = Counter()
    for simulation in simulations:
        calls[simulation.session.assistant] += len(simulation.curve)
    [total], [(assistant, _)] = totals(simulations), calls.most_common(1)
    return Forecast(len(simulations), total.saving_usd, total.saving_percent, _command(assistant))


def forecast_for(workspace: Workspace, session: Session) -> float | None:
    """The saving on one session, in dollars."""
    from compact.simulation import simulate, totals

    return totals([simulate(workspace, session, [DEFAULT_POLICY])])[0].saving_usd


def _command(assistant: str) -> str:
    """The forecast is of cuts inside running sessions, which without a plugin take the proxy."""
    adapter = adapter_named(assistant)
    if assistant == PROXIED or (adapter.programs and not adapter.cuts_live):
        return f"compact run -- {next(iter(adapter.programs), 'COMMAND')}"
    return f"compact install {assistant}"
