"""`compact install` and `compact uninstall`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from compact.assistants import CLIENTS
from compact.cli.options import json_option
from compact.cli.output import print_json, say, warn
from compact.errors import CompactError
from compact.system import stdin_is_terminal, with_our_name

if TYPE_CHECKING:
    from compact.install.changes import Change
    from compact.install.installer import Installer

_assistant_argument = click.argument("assistant", type=click.Choice(list(CLIENTS), case_sensitive=False))
_dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes and make none.")


@click.command()
@_assistant_argument
@click.option(
    "--statusline/--no-statusline", default=None, help="Add our status line to Claude Code, unless you have your own."
)
@click.option("--strength", metavar="S", help="How hard to cut: gentle, normal or thrifty. Default: it asks.")
@_dry_run_option
@json_option
def install(assistant: str, statusline: bool | None, strength: str | None, dry_run: bool, as_json: bool) -> None:
    """Wire compact into an assistant, so that it needs no running `watch`.

    It shows each change and keeps your other settings. Run it again after upgrading or moving compact.

    \b
    Examples:
      compact install claude --statusline
      compact install codex --dry-run
    """
    from compact.assistants import adapter_named
    from compact.cli.strengths import offer_strengths, save_strength
    from compact.install import receipts
    from compact.install.installer import installer_named

    if strength is not None and not dry_run:
        save_strength(strength)
    installer, title = installer_named(assistant), adapter_named(assistant).title
    if _has_marketplace_plugin(installer):
        raise CompactError(f"{title} already has our plugin from the marketplace. To install this one, remove that.")
    line, line_note = _status_line(installer, statusline, may_ask=stdin_is_terminal() and not (dry_run or as_json))
    made = receipts.install(installer, [*installer.changes(), *line], dry_run=dry_run)
    version = installer.version()
    route, notes = installer.route(version), [*installer.notes(version), *filter(None, [line_note])]
    if not version:
        warn(f"`{installer.program}` was not found on the PATH, so its version was not checked.")
    if as_json:
        result = {"version": version or None, "route": route, "changes": made, "notes": notes}
        return print_json({"assistant": assistant, "dry_run": dry_run, **result})
    _print_changes(made, "+")
    done = "Would install" if dry_run else "Installed" if made else "Already installed"
    say(f"{done} in {title} {version}".strip() + f", on the {route} route.", bold=True)
    say(with_our_name("\n".join([*notes, f"To take it out again: compact uninstall {assistant}"])))
    if not dry_run:
        offer_strengths(route, may_ask=stdin_is_terminal())
    return None


@click.command()
@_assistant_argument
@_dry_run_option
@json_option
def uninstall(assistant: str, dry_run: bool, as_json: bool) -> None:
    """Take out exactly what `install` put in. The ledger and the wikis stay.

    \b
    Example:
      compact uninstall claude
    """
    from compact.assistants import adapter_named
    from compact.install import receipts
    from compact.install.installer import installer_named

    removed = receipts.uninstall(installer_named(assistant), dry_run=dry_run)
    if as_json:
        return print_json({"assistant": assistant, "dry_run": dry_run, "changes": removed})
    _print_changes(removed, "-")
    done = "compact is not installed in" if not removed else "Would remove it from" if dry_run else "Removed from"
    return say(f"{done} {adapter_named(assistant).title}.", bold=True)


@click.command()
@click.argument("assistant")
@click.argument("event")
def hook(assistant: str, event: str) -> None:
    """Handle an assistant's event, given as JSON on stdin. It always exits 0, and logs a failure.

    \b
    Example:
      echo '{"session_id": "1", "cwd": "'$PWD'"}' | compact hook claude session-start
    """
    from compact.hooks.entry import main

    main(["hook", assistant, event])


@click.command()
def statusline() -> None:
    """Print context size, cache, epoch and saving for the status that Claude Code gives on stdin.

    \b
    Example, to set it up:
      compact install claude --statusline
    """
    from compact.hooks.entry import main

    main(["statusline"])


def _has_marketplace_plugin(installer: "Installer") -> bool:
    """Settings that cannot be read stop only an installation that edits them."""
    with suppress(CompactError):
        return installer.has_marketplace_plugin()
    return False


def _status_line(installer: "Installer", is_wanted: bool | None, *, may_ask: bool) -> tuple[list["Change"], str]:
    """The change to make, if any, and what to say about it. An earlier yes holds."""
    from compact.install import receipts

    try:
        line = installer.status_line()
    except CompactError as error:
        # The plugin itself needs none of the settings.
        if is_wanted:
            raise
        return [], f"No status line was offered. {error}"
    if line is None:
        return [], "No status line was added: you have your own, or this assistant has none." * bool(is_wanted)
    if is_wanted is None and any(change.path == line.path for change in receipts.installed_changes(installer)):
        is_wanted = True
    if is_wanted is None and may_ask:
        is_wanted = click.confirm("Add a status line with context size, cache and saving?", err=True)
    if is_wanted is None:
        return [], "For a status line with context size, cache and saving, add --statusline."
    return [line] * is_wanted, ""


def _print_changes(changes: Sequence["Change"], sign: str) -> None:
    from compact.install.changes import OwnFile

    for change in changes:
        if isinstance(change, OwnFile):
            say(f"{sign} {change.path}")
        else:
            say(f"{sign} {change.path}: {'.'.join(change.keys)}: {json.dumps(change.value, ensure_ascii=False)}")
