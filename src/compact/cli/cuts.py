"""`compact apply` and `compact undo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from compact.cli.options import json_option, policy_option, session_argument, threshold_option
from compact.cli.output import print_json, say, tell, warn
from compact.errors import CannotCut
from compact.system import stdin_is_terminal, with_our_name
from compact.wording import one_line, short_id, without_links

if TYPE_CHECKING:
    from compact.history.cuts import Cut, SummaryRequest
    from compact.history.sessions import Session
    from compact.policies.base import Decision


@click.command()
@session_argument
@policy_option
@threshold_option
@click.option("--dry-run", is_flag=True, help="Show the cut and write nothing. No summariser is called.")
@click.option("--force", is_flag=True, help="Cut even below the threshold, or when it would not pay.")
@json_option
def apply(session: str, policy: str | None, threshold: int | None, dry_run: bool, force: bool, as_json: bool) -> None:
    """Cut a session now. Its next resume carries the cut.

    The cut is appended to the transcript, and `compact undo` takes it back. Quit the assistant first.

    \b
    Examples:
      compact apply last --dry-run
      compact apply 3f2a --policy cliff --force
    """
    from compact.history.cuts import NoCut
    from compact.sessions.lookup import find_session, transcript_path
    from compact.watch.boundary import cut_at_boundary, preview_cut, require_reachable
    from compact.workspace import open_workspace

    with open_workspace(policy=policy, threshold_tokens=threshold) as workspace:
        found = find_session(workspace, session)
        if not dry_run:
            _confirm(session, found, "Cut")
        if not as_json:
            say(_described(found))
        decision = (preview_cut if dry_run else cut_at_boundary)(workspace, found, forced=force)
        if dry_run:
            try:
                require_reachable(workspace, found)
            except CannotCut as error:
                warn(f"Without --dry-run this would be refused. {error}")
        if as_json:
            print_json({"session": found.id, "dry_run": dry_run, **_as_json(decision, dry_run)})
        elif isinstance(decision, NoCut):
            would_force = not force and not isinstance(preview_cut(workspace, found, forced=True), NoCut)
            say(f"No cut: {decision.reason}.{' --force cuts all the same.' * would_force}")
        else:
            _print_cut(decision, short_id(found.id), shlex.quote(session) if transcript_path(session) else "", dry_run)


@click.command()
@session_argument
@json_option
def undo(session: str, as_json: bool) -> None:
    """Take a session's last cut back. Turns made since the cut stay.

    \b
    Example:
      compact undo last
    """
    from compact.sessions.lookup import find_session
    from compact.watch import boundary
    from compact.workspace import open_workspace

    with open_workspace() as workspace:
        found = find_session(workspace, session)
        _confirm(session, found, "Undo the last cut of")
        if not as_json:
            say(_described(found))
        record = boundary.undo(workspace, found)
    if as_json:
        print_json({"session": found.id, "undone": record.id})
    else:
        say(f"Undid cut {record.id}. The next request holds what it dropped, and every turn since.")


def _described(session: "Session") -> str:
    title = f', "{one_line(without_links(session.title))}"' * bool(session.title)
    place = f", in {session.cwd}" * bool(session.cwd)
    return f"Session {short_id(session.id)} ({session.assistant}){title}{place}"


def _confirm(typed: str, session: "Session", action: str) -> None:
    from compact.sessions.lookup import is_in_project

    if typed.strip().lower() == "last" and stdin_is_terminal() and not is_in_project(session, str(Path.cwd())):
        tell(f"The newest session is another project's; `here` names this project's. {_described(session)}")
        click.confirm(f"{action} that session?", abort=True, err=True)


def _as_json(decision: "Decision", dry_run: bool) -> dict[str, Any]:
    from compact.history.cuts import Cut

    if not isinstance(decision, Cut):
        return {"applied": False, "reason": decision.reason, "cut": None}
    cut = {
        "id": decision.id,
        "policy": decision.policy,
        "tokens_before": decision.tokens_before,
        "tokens_after": decision.tokens_after,
        "first_kept_call": decision.first_kept_id,
        "blocks": decision.blocks,
    }
    return {"applied": not dry_run, "reason": decision.reason, "cut": cut}


def _print_cut(decision: "Cut | SummaryRequest", name: str, path: str, dry_run: bool) -> None:
    from compact.history.cuts import SummaryRequest

    if isinstance(decision, SummaryRequest):
        say(f"Would summarise {len(decision.text):,} characters, then cut: {decision.reason}.")
    else:
        if dry_run:
            say("\n".join(decision.blocks) + "\n")
            say(f"Would cut {name} from {decision.sizes}, with the text above for the older steps.", bold=True)
        else:
            say(f"Cut {name} from {decision.sizes}.", bold=True)
        say(f"{decision.policy}: {decision.reason}.")
        if not dry_run:
            undo_command = with_our_name("compact undo")
            say(f"It saves nothing until you resume the session. To take it back: {undo_command} {path or name}")
