"""`compact doctor`."""

import time
from typing import TYPE_CHECKING

import click

from compact.cli.options import json_option
from compact.cli.output import print_json, print_table, say
from compact.wording import counted, duration

if TYPE_CHECKING:
    from compact.install.doctor import Assistant


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the assistants, hooks, prices and transcripts, and say how to cure each problem.

    \b
    Examples:
      compact doctor
      compact doctor --json
    """
    from compact.install.doctor import examine

    health = examine()
    if as_json:
        return print_json(health)
    print_table(("Assistant", "Version", "Route", "Hooks", "Sessions"), map(_row, health.assistants), text_columns=4)
    say(f"\nPolicy  {health.policy or 'unknown'}\nState   {health.state_dir}\nConfig  {health.config_file}")
    say(f"\n{counted(len(health.problems), 'problem')}" if health.problems else "\nNo problems found.", bold=True)
    for problem in health.problems:
        say(f"- {problem.what}\n  {problem.cure}")
    return None


def _row(assistant: "Assistant") -> tuple[object, ...]:
    if not (assistant.version or assistant.sessions or assistant.installed):
        return assistant.title, "not found", "", "", ""
    route = assistant.route or "only observed"
    if not assistant.installed:
        route += ", while `watch` runs" * bool(assistant.route)
        hooks = f"none: compact install {assistant.name}"
    elif assistant.last_hook_at:
        hooks = f"last called {duration(time.time() - assistant.last_hook_at)} ago"
    else:
        hooks = "installed, not called yet"
    return assistant.title, assistant.version or "unknown", route, hooks, f"{assistant.sessions:,}"
