"""`compact handoff`."""

import sys

import click

from compact.assistants import CLIENTS
from compact.cli.options import json_option, session_argument, token_count
from compact.cli.output import print_json, say, tell
from compact.system import stdin_is_terminal


@click.command()
@session_argument
@click.option("--to", "target", type=click.Choice(CLIENTS, case_sensitive=False), help="Start this assistant with it.")
@click.option("--window", callback=token_count, metavar="TOKENS", help="The next model's window. It takes a fifth.")
@json_option
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
def handoff(session: str, target: str | None, window: int | None, as_json: bool, arguments: tuple[str, ...]) -> None:
    """Print a record of a session from which any assistant can go on, or start one with it.

    It holds your words, the plan and notes, the files in use, and the branch with its uncommitted files. Secrets
    are masked. With --json nothing is started. ARGUMENTS go to the assistant.

    \b
    Examples:
      compact handoff here --to codex
      compact handoff last --window 32K > record.md
    """
    from compact.handoff import handoff_record, start_with
    from compact.history.tokens import text_tokens
    from compact.sessions.lookup import find_session
    from compact.wording import one_line, short_id
    from compact.workspace import open_workspace

    if arguments and not target:
        raise click.UsageError("Arguments after the session are for the assistant that --to names.")
    with open_workspace() as workspace:
        found = find_session(workspace, session)
        record = handoff_record(workspace, found, target or "", window)
    if as_json:
        print_json({"session": found.id, "project": found.cwd, "tokens": text_tokens(record), "record": record})
    elif target:
        tell(f'Handing {short_id(found.id)}, "{one_line(found.title)}", to {target}: {text_tokens(record):,} tokens.')
        is_interactive = stdin_is_terminal() and sys.stdout.isatty()
        sys.exit(start_with(target, record, found.cwd, arguments, is_interactive=is_interactive))
    else:
        say(record)
