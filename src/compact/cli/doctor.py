"""`compact doctor`."""

import sys
import time
from typing import TYPE_CHECKING

import click

from compact.assistants import CLIENTS
from compact.cli.options import json_option
from compact.cli.output import print_json, print_table, say, tell
from compact.system import with_our_name
from compact.wording import counted, duration

if TYPE_CHECKING:
    from compact.install.doctor import Assistant


@click.command()
@click.option("--self-test", is_flag=True, help="Run your assistants in a scratch home, and see whether cuts arrive.")
@click.option(
    "--assistant",
    "assistants",
    type=click.Choice(list(CLIENTS), case_sensitive=False),
    multiple=True,
    help="With --self-test, only this one.",
)
@json_option
def doctor(self_test: bool, assistants: tuple[str, ...], as_json: bool) -> None:
    """Check the assistants, hooks, prices and transcripts, and say how to cure each problem.

    The self-test calls no model and touches none of your sessions or settings. It exits with 1 if a route fails.

    \b
    Examples:
      compact doctor
      compact doctor --self-test
      compact doctor --self-test --assistant codex --json
    """
    if self_test:
        return _self_test(tuple(dict.fromkeys(assistants)) or CLIENTS, as_json)
    if assistants:
        raise click.UsageError("--assistant goes with --self-test.")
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


def _self_test(names: tuple[str, ...], as_json: bool) -> None:
    from compact.assistants import adapter_named
    from compact.selftest.runner import self_test

    results = self_test(names, tell)
    failures = [result for result in results if not result.arrived]
    if as_json:
        print_json({"ok": not failures, "checks": results})
    else:
        titles = {name: adapter_named(name).title for name in names}
        rows = (
            (
                *(titles[one.assistant], one.version or "unknown", one.route, f"compact {one.through}"),
                f"arrived: {one.detail}" if one.arrived else "FAILED",
            )
            for one in results
        )
        print_table(("Assistant", "Version", "Route", "Through", "Cut"), rows, text_columns=5)
        say(f"\n{counted(len(failures), 'route')} failed" if failures else "\nA cut arrived on every route.", bold=True)
        for failure in failures:
            say(f"- {titles[failure.assistant]}, through `compact {failure.through}`: {failure.detail}")
        say(with_our_name("This used a dummy key and fresh settings. To check your own: compact doctor"))
    sys.exit(1 if failures else 0)


def _row(assistant: "Assistant") -> tuple[object, ...]:
    if not (assistant.version or assistant.sessions or assistant.installed):
        return assistant.title, "not found", "", "", ""
    route = assistant.route or "only observed"
    if not assistant.installed:
        route += ", while `watch` runs" * bool(assistant.route)
        hooks = with_our_name(f"none: compact install {assistant.name}")
    elif assistant.last_hook_at:
        hooks = f"last called {duration(time.time() - assistant.last_hook_at)} ago"
    else:
        hooks = "installed, not called yet"
    return assistant.title, assistant.version or "unknown", route, hooks, f"{assistant.sessions:,}"
