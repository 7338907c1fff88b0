"""`compact pin`, `unpin`, `pause` and `unpause`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from compact.cli.options import complete_session, json_option
from compact.cli.output import print_json, say
from compact.system import stdin_is_terminal

if TYPE_CHECKING:
    from compact.sessions.steering import Steering

_session_option = click.option(
    "--session",
    metavar="SESSION",
    shell_complete=complete_session,
    help="For this session only. Default: this project.",
)
_file_option = click.option("--file", "path", metavar="PATH", help="A file, which each cut keeps as it then is.")


@click.command()
@click.argument("text", nargs=-1)
@_file_option
@_session_option
@json_option
def pin(text: tuple[str, ...], path: str | None, session: str | None, as_json: bool) -> None:
    """Keep a sentence or a file through every cut. Without either, list the pins and what they cost.

    \b
    Examples:
      compact pin "The staging database is read-only."
      compact pin --file docs/schema.sql --session here
    """
    if text and path:
        raise click.UsageError("Give a sentence or --file, not both.")
    steering = _steering(session)
    is_pinning = text or path is not None
    said = steering.pin(" ".join(text), path or "", by_agent=_is_run_by_agent()) if is_pinning else steering.pin_list()
    print_json(steering.as_json()) if as_json else say(said)


@click.command()
@click.argument("which", nargs=-1)
@_file_option
@click.option("--all", "every", is_flag=True, help="Every pin in the list.")
@_session_option
@json_option
def unpin(which: tuple[str, ...], path: str | None, every: bool, session: str | None, as_json: bool) -> None:
    """Stop keeping a pin, named by its number in `compact pin` or by some of its text.

    \b
    Examples:
      compact unpin 2
      compact unpin --file docs/schema.sql
    """
    if bool(which) + bool(path) + every != 1:
        raise click.UsageError("Name one pin, or give --all. `compact pin` lists them.")
    steering = _steering(session)
    said = steering.unpin(None if every else steering.absolute(path) if path else " ".join(which))
    print_json(steering.as_json()) if as_json else say(said)


@click.command()
@_session_option
@json_option
def pause(session: str | None, as_json: bool) -> None:
    """Stop cutting in this project, or in one session, from its next call. Earlier cuts stay.

    \b
    Example:
      compact pause --session here
    """
    steering = _steering(session)
    said = steering.pause()
    print_json(steering.as_json()) if as_json else say(said)


@click.command()
@_session_option
@json_option
def unpause(session: str | None, as_json: bool) -> None:
    """Cut again after a pause, or after a provider refused a cut.

    \b
    Example:
      compact unpause
    """
    steering = _steering(session)
    said = steering.unpause()
    print_json(steering.as_json()) if as_json else say(said)


def _is_run_by_agent() -> bool:
    """What an agent pins through its shell tool must not pass as the user's words."""
    from compact.assistants import adapters

    return not stdin_is_terminal() and any(os.environ.get(adapter.shell_variable) for adapter in adapters())


def _steering(session: str | None) -> "Steering":
    from compact.sessions.lookup import find_session
    from compact.sessions.steering import Steering
    from compact.workspace import open_workspace

    with open_workspace() as workspace:
        return Steering(workspace, str(Path.cwd()), None if session is None else find_session(workspace, session))
