"""The question of `compact install`: how hard should the default policy cut?"""

import click

from compact.cli.options import show_progress
from compact.cli.output import print_table, say, warn
from compact.config import load_config, save_setting
from compact.errors import CompactError
from compact.history.cuts import Route
from compact.policies import DEFAULT_POLICY, policy_named
from compact.sessions.intake import catch_up
from compact.simulation.strengths import StrengthResult, compare_strengths
from compact.wording import counted, tokens
from compact.workspace import open_workspace

_POLICY = policy_named(DEFAULT_POLICY)
_USUAL = _POLICY.settings_type().strength


def save_strength(strength: str) -> None:
    if (name := strength.strip().lower()) not in _POLICY.strengths:
        raise CompactError(f"There is no strength {strength!r}. Choose one of: {', '.join(_POLICY.strengths)}.")
    save_setting("policies", DEFAULT_POLICY, "strength", value=name)


def offer_strengths(route: Route, *, may_ask: bool) -> None:
    """Unless the user has chosen one, or another policy."""
    try:
        config = load_config()
        if not config.chosen()[0].strengths or "strength" in config.policies.get(DEFAULT_POLICY, {}):
            return
        with open_workspace() as workspace:
            catch_up(workspace, on_batch=show_progress)
        found = compare_strengths(route)
    except CompactError as error:
        warn(f"The strengths could not be compared. {error}")
        return
    if found:
        say(f"\nSimulated on your newest {counted(found[0].sessions, 'session')}, on the {route} route:")
        print_table(("Strength", "Saves", "Cuts every", "First cut at", "<Cuts"), map(_row, found))
    if found and may_ask:
        save_strength(click.prompt("Strength", _USUAL, type=click.Choice(list(_POLICY.strengths), False), err=True))
    else:
        say(f"The strength is {_USUAL}. To change it, add: --strength {'|'.join(_POLICY.strengths)}")


def _row(trial: StrengthResult) -> tuple[str, ...]:
    return (
        trial.strength,
        "unknown" if trial.saving_percent is None else f"{trial.saving_percent:z.0f}%",
        counted(round(trial.calls_per_cut), "call") if trial.calls_per_cut else "never",
        tokens(trial.first_cut_tokens) if trial.first_cut_tokens else "",
        _POLICY.strengths[trial.strength],
    )
