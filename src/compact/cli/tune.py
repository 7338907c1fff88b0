"""`compact tune`."""

import sys
from collections import defaultdict
from typing import TYPE_CHECKING

import click

from compact.cli.options import json_option, show_progress
from compact.cli.output import print_json, print_table, say, tell, warn
from compact.system import with_our_name
from compact.wording import counted, dollars, one_line, tokens

if TYPE_CHECKING:
    from compact.tuning import Tuning
    from compact.tuning.fixed_prompt import PartCost

_FIRST_ROWS = 12
_LISTED_SINGLY = ("MCP server", "memory file")
_KEEP_WARM_NOTE = (
    "Keep-warm calls are billed, or count against your plan. Claude Code's plugin makes them, where it can cut live\n"
    "(`compact doctor` tells), and the proxy does on an API key. Both start with their next run."
)
_CAVEAT = (
    "Simulated at API list prices. Each figure stands alone: they do not add up.\n"
    "How a subscription weighs cache writes and keep-warm calls against its limits is not published."
)


@click.command()
@click.option("--apply", "to_apply", metavar="ID", help="Make one of the changes listed.")
@click.option("--undo", "to_undo", metavar="ID", help="Take that change back.")
@click.option("--limit", type=click.IntRange(min=1), default=30, metavar="N", help="The newest N sessions. Default 30.")
@click.option("--all", "show_all", is_flag=True, help="List every part of the fixed prompt by itself.")
@json_option
def tune(to_apply: str | None, to_undo: str | None, limit: int, show_all: bool, as_json: bool) -> None:
    """List what else would lower your bill, measured on your own history. It changes nothing unless asked.

    \b
    Examples:
      compact tune
      compact tune --apply claude-5m+keep-warm
      compact tune --undo keep-warm
    """
    from compact import tuning
    from compact.sessions.intake import catch_up
    from compact.tuning import settings
    from compact.workspace import open_workspace

    if to_apply is not None and to_undo is not None:
        raise click.UsageError("Give --apply or --undo, not both.")
    if to_apply is not None:
        changes = settings.apply(to_apply)
        said = f"Set {settings.described(to_apply)}.\nTo take it back: compact tune --undo {to_apply}"
        print_json({"applied": changes}) if as_json else say(with_our_name(said))
        if settings.KEEP_WARM in to_apply.lower():
            tell(_KEEP_WARM_NOTE)
        for name in settings.overrides_of(to_apply):
            warn(f"{name} is set, and beats that setting. Unset it for the change to take effect.")
    elif to_undo is not None:
        undone = settings.take_back(to_undo)
        said = (
            "Took it back." if undone else "There was nothing to take back: tune has not set that, or you changed it."
        )
        print_json({"undone": undone}) if as_json else say(said)
    else:
        with open_workspace() as workspace:
            catch_up(workspace, on_batch=show_progress)
            if sys.stderr.isatty():
                tell("Replaying your sessions, which takes about a second each.")
            found = tuning.tune(workspace, limit)
        print_json(found) if as_json else _print(found, show_all)


def _print(found: "Tuning", show_all: bool) -> None:
    if not found.sessions:
        say("No session with a model call was found. `compact doctor` shows where compact looks.")
        return
    span = f"{counted(found.sessions, 'session')} over {counted(round(found.weeks), 'week')}"
    say(f"{span} cost {dollars(found.bill_usd_per_week)} a week. Besides {found.policy}:\n", bold=True)
    for each in found.suggestions:
        say(
            f"{dollars(each.saving_usd_per_week):>8} a week ({each.saving_percent:.1f}%)  {one_line(each.what)}",
            bold=True,
        )
        say(
            f"         {one_line(each.change)}"
            + with_our_name(f"\n         compact tune --apply {each.id}") * bool(each.id)
        )
    if not found.suggestions:
        say("Nothing was found that would lower it.")
    groups: dict[tuple[str, str, str], list[PartCost]] = defaultdict(list)
    for part in found.fixed_prompt:
        groups[part.assistant, part.kind, part.name * (show_all or part.kind in _LISTED_SINGLY)].append(part)
    ordered = sorted(groups.items(), key=lambda group: -sum(part.cost_usd_per_week for part in group[1]))
    say("\nThe fixed prompt, which every call reads (estimated)", bold=True)
    rows = [_row(*key, parts) for key, parts in ordered[: None if show_all else _FIRST_ROWS]]
    print_table(("Assistant", "<Part", "Tokens", "A week", "Never used"), rows)
    say(f"and {len(ordered) - len(rows):,} more; --all lists them\n" * (len(ordered) > len(rows)), dim=True)
    say("A tool that is loaded on demand costs only its name until then.", dim=True)
    say(_CAVEAT)


def _row(assistant: str, kind: str, name: str, parts: list["PartCost"]) -> tuple[str, ...]:
    from compact.assistants import adapter_named

    unused = sum(part.was_used is False for part in parts)
    return (
        adapter_named(assistant).title,
        f"{kind} {name}" if name or len(parts) == 1 or kind == "compact" else counted(len(parts), kind),
        tokens(sum(part.tokens for part in parts)),
        dollars(sum(part.cost_usd_per_week for part in parts)),
        "" if not unused else "yes" if len(parts) == 1 else f"{unused} of them",
    )
