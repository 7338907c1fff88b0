"""`compact watch`."""

import sys
from typing import Any

import click

from compact.cli.options import json_option, policy_option, show_progress, threshold_option
from compact.cli.output import print_json, say, tell
from compact.system import stdin_is_terminal
from compact.wording import counted


@click.command()
@policy_option
@threshold_option
@click.option("--observe", is_flag=True, help="Never cut; say what the policy would do.")
@click.option("--plain", is_flag=True, help="Print a line for each event. The default without a terminal.")
@click.option("--once", is_flag=True, help="Update the ledger and the wiki, cut nothing, and exit.")
@json_option
def watch(policy: str | None, threshold: int | None, observe: bool, plain: bool, once: bool, as_json: bool) -> None:
    """Follow your assistants' sessions, cut them at their boundaries, and write the wiki.

    A boundary is the end of a session, or a pause longer than its cache lives. Only sessions that are active
    while this runs are cut, and the assistant's ordinary resume picks a cut up.

    \b
    Examples:
      compact watch
      compact watch --policy cliff --threshold 80000
      compact watch --observe --plain
    """
    from compact.config import load_config

    flags: dict[str, Any] = {"policy": policy, "threshold_tokens": threshold}
    load_config(**flags)
    if once:
        _update(as_json)
    elif plain or as_json or not (sys.stdout.isatty() and stdin_is_terminal()):
        from compact.cli.event_lines import print_events

        print_events(flags, observe=observe, as_json=as_json)
    else:
        from compact.tui import run_screen

        run_screen(flags, observe=observe)


def _update(as_json: bool) -> None:
    from compact.learning.sessions import learn_all, new_rules
    from compact.sessions.intake import catch_up
    from compact.workspace import open_workspace

    with open_workspace() as workspace:
        changed = {(session.assistant, session.id) for session in catch_up(workspace, on_batch=show_progress)}
        sessions = [row.session for row in reversed(workspace.ledger.sessions.all())]
        findings = learn_all(workspace, sessions)
        for line in new_rules(workspace):
            tell(line)
        skipped = sum(workspace.ledger.transcripts.skipped_lines().values())
    if as_json:
        print_json({"sessions": len(sessions), "updated": len(changed), "findings": findings, "skipped_lines": skipped})
    else:
        parts = [counted(len(sessions), "session"), f"{len(changed):,} updated", counted(findings, "new finding")]
        say(", ".join([*parts, f"{counted(skipped, 'unreadable line')} skipped"] if skipped else parts) + ".")
