"""Options and arguments that several commands share."""

import re
import sys
from typing import TYPE_CHECKING

import click

from compact.policies import POLICIES

if TYPE_CHECKING:
    from compact.sessions.intake import Intake


def complete_policy(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [name for name in POLICIES if name.startswith(typed)]


def complete_session(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from compact.errors import CompactError
    from compact.workspace import open_workspace

    try:
        with open_workspace() as workspace:
            ids = [session.id for session in workspace.ledger.sessions.starting_with(typed) if not session.parent_id]
    except CompactError:
        ids = []
    return [word for word in ("last", *ids[:50]) if word.startswith(typed)]


def token_count(ctx: click.Context, param: click.Parameter, typed: str | None) -> int | None:
    """Also as the screen writes a size."""
    if typed is None:
        return None
    size = re.fullmatch(r"(\d{1,12})|(\d{1,6}(?:\.\d+)?) ?([km])", re.sub(r"[,_](?=\d{3})", "", typed.strip().lower()))
    if size and (count := int(size[1] or round(float(size[2]) * {"k": 1e3, "m": 1e6}[size[3]]))):
        return count
    raise click.BadParameter("give a number of tokens above 0, such as 80000 or 80K.")


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
policy_option = click.option(
    "--policy",
    metavar="P",
    shell_complete=complete_policy,
    help=f"One of {', '.join(POLICIES)}. Default: the config's, else auto.",
)
threshold_option = click.option(
    "--threshold",
    callback=token_count,
    metavar="TOKENS",
    help="The context size from which the policy cuts, such as 80K.",
)
session_argument = click.argument("session", shell_complete=complete_session)


def show_progress(batch: "Intake") -> None:
    """For `catch_up`, on a terminal."""
    if sys.stderr.isatty() and batch.total_bytes > 50e6:
        line = f"Reading transcripts: {batch.done_bytes / 1e6:,.0f} of {batch.total_bytes / 1e6:,.0f} MB"
        click.echo(
            f"\r{' ' * len(line)}\r" if batch.done_bytes == batch.total_bytes else f"\r{line}", err=True, nl=False
        )
