"""`compact epochs`."""

from typing import TYPE_CHECKING, Any

import click

from compact.cli.options import json_option, session_argument
from compact.cli.output import print_json, print_table, say
from compact.system import with_our_name
from compact.wording import STATE_WORDS, counted, dollars, moment, one_line, tokens, without_links

if TYPE_CHECKING:
    from compact.ledger.accounts import Account
    from compact.reports.contents import Drop
    from compact.reports.epochs import Inspection


@click.command()
@session_argument
@json_option
def epochs(session: str, as_json: bool) -> None:
    """List a session's epochs and cuts, and what each dropped.

    An epoch is a run of calls in which the prefix is only added to.

    \b
    Example:
      compact epochs last
    """
    from compact.reports.epochs import inspect
    from compact.sessions.lookup import find_session, names_outside_file
    from compact.workspace import open_workspace

    with open_workspace() as workspace:
        inspection = inspect(workspace, find_session(workspace, session), file_only=names_outside_file(session))
    if as_json:
        print_json(_as_json(inspection))
    else:
        _print(inspection)


def _as_json(inspection: "Inspection") -> dict[str, Any]:
    from msgspec.structs import asdict

    from compact.cli.report_json import iso_time, session_json
    from compact.ledger import baseline
    from compact.reports.harm import aftermath_of, harm_json

    account = inspection.report.account
    return {
        "session": session_json(inspection.report),
        "baseline": baseline.NAME,
        "epochs": [
            asdict(epoch)
            | {
                "started_at": iso_time(epoch.started_at),
                "first_call": epoch.first_call + 1,
                "dropped": inspection.drops_by_epoch.get(epoch.number),
                "harm": harm_json(aftermath_of(account, epoch.cut_id, epoch.started_at)),
            }
            for epoch in account.epochs
        ],
        "cuts": [
            asdict(cut)
            | {
                "reached": {state: iso_time(at) for state, at in cut.reached.items()},
                "dropped": inspection.drops_by_cut.get(cut.id),
                "harm": harm_json(aftermath_of(account, cut.id)),
            }
            for cut in account.cuts
        ],
    }


def _print(inspection: "Inspection") -> None:
    from compact.cli.report_text import print_totals

    session, account = inspection.report.session, inspection.report.account
    say(f"{session.assistant} {session.id}: {one_line(without_links(session.title))}\n", bold=True)
    rows = [
        (e.number, e.opened_by, moment(e.started_at), e.calls, tokens(e.first_tokens), tokens(e.peak_tokens),
         dollars(e.cost_usd))
        for e in account.epochs
    ]  # fmt: skip
    print_table(("Epoch", "Opened by", "Started", "Calls", "First", "Peak", "Cost"), rows, text_columns=3)
    for epoch in account.epochs:
        if epoch.opened_by == "native compaction" and (drop := inspection.drops_by_epoch.get(epoch.number)):
            say(f"\nEpoch {epoch.number}: the assistant's own compaction", bold=True)
            _print_drop(drop)
            _print_harm(account, "", epoch.started_at)
    for cut in account.cuts:
        say(f"\nCut {cut.id}: {STATE_WORDS[cut.state]}", bold=True)
        sizes = f", {tokens(cut.tokens_before)} to about {tokens(cut.tokens_after)} tokens" * bool(cut.tokens_before)
        say(f"  {moment(cut.reached['started'])}, {cut.policy} on the {cut.route} route{sizes}")
        for line in filter(None, (cut.reason, cut.note, cut.summariser and f"summary by {cut.summariser}")):
            say(f"  {one_line(line)}")
        if drop := inspection.drops_by_cut.get(cut.id):
            _print_drop(drop)
        _print_harm(account, cut.id)
    if inspection.report.decision:
        say(f"\nLast decision: {one_line(inspection.report.decision)}")
    if inspection.contents is None:
        say("\nThe transcript is gone, so what was dropped can no longer be shown.")
    print_totals([inspection.report])


def _print_harm(account: "Account", cut_id: str, at: float = 0) -> None:
    from compact.reports.harm import aftermath_of, harm_words

    if account.harm and (cut := aftermath_of(account, cut_id, at)):
        say(f"  {harm_words(cut, account.harm.elsewhere)}")


def _print_drop(drop: "Drop") -> None:
    kinds = ", ".join(f"{tokens(size)} {kind}" for kind, size in drop.dropped.tokens_by_kind.items())
    say(f"  replaced steps {drop.first_dropped} to {drop.last_dropped} ({kinds})")
    recall = with_our_name(f"compact recall {drop.ref}")
    say(f"  kept {counted(drop.kept_steps, 'step')} whole; all that was dropped: {recall}")
