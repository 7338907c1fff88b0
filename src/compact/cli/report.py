"""`compact report`."""

from datetime import datetime
from pathlib import Path

import click

from compact.assistants import ASSISTANTS
from compact.cli.options import complete_session, json_option, show_progress
from compact.cli.output import print_json, say, warn
from compact.history.typed_times import EXAMPLES, moment_named
from compact.policies import DEFAULT_POLICY
from compact.wording import counted, dollars, moment


def _since(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        start = moment_named(text, datetime.now())
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    # A call whose time is unknown has the time 0, and is never "since" anything.
    return max(start.timestamp(), 1) if start.year >= 1970 else 1


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--assistant", type=click.Choice(ASSISTANTS, case_sensitive=False), help="Only this assistant.")
@click.option("--since", metavar="D", callback=_since, help=f"Only calls from then on: {EXAMPLES}.")
@click.option("--project", type=click.Path(path_type=Path), metavar="DIR", help="Only sessions in or below it.")
@click.option("--all", "show_all", is_flag=True, help="List every row, not only the first few of each table.")
@json_option
def report(
    session: str | None, assistant: str | None, since: float | None, project: Path | None, show_all: bool, as_json: bool
) -> None:
    """Show usage, its cost, and what the cache and our cuts saved.

    With SESSION: that session and its subagents, each cache rebuild, and what fills its context.

    \b
    Examples:
      compact report --since 7d
      compact report last
      compact report --assistant codex --project . --json
    """
    from compact.cli.report_json import report_json
    from compact.cli.report_limits import limits_json, print_limits
    from compact.reports import accounts
    from compact.reports.harm import catch_up_harm
    from compact.reports.limits import limit_reports
    from compact.sessions.first_intake import draft_for, wait_for_writer, write_behind
    from compact.sessions.intake import Intake, catch_up, find_sources
    from compact.sessions.lookup import find_session, names_outside_file
    from compact.workspace import open_workspace

    wait_for_writer()
    with open_workspace() as workspace:
        contents = draft = None
        if session is None:

            def on_batch(batch: Intake) -> None:
                show_progress(batch)
                if batch.done_bytes < batch.total_bytes:
                    accounts.prepare_accounts(workspace, batch.sessions)

            sources = find_sources([assistant]) if assistant else None
            if not workspace.ledger.sessions.has_any():
                sources = find_sources() if sources is None else sources
                draft = draft_for(workspace, sources)
            catch_up(workspace, sources, on_batch)
            catch_up_harm(workspace)
            rows = [row for row in workspace.ledger.sessions.all() if assistant in (None, row.session.assistant)]
            known = accounts.report_on(workspace, rows, since)
        else:
            from compact.reports.epochs import inspect

            found = find_session(workspace, session, assistant)
            contents = inspect(workspace, found).contents
            report_of = accounts.file_report if names_outside_file(session) else accounts.family_report
            known = report_of(workspace, found, since)
        skipped = workspace.ledger.transcripts.skipped_lines(assistant)
        limits = limit_reports(workspace, known[0].session.assistant if session and known else assistant)
        if draft:
            draft.finish()
    if draft:
        write_behind(draft, lambda written: accounts.report_on(written, written.ledger.sessions.all()))
    chosen = [each for each in known if each.account.lines or (session and not since)]
    if project := project and project.expanduser().absolute():
        chosen = [each for each in chosen if accounts.is_inside(each.session, project)]
    if session or project or since:
        skipped = {path: skipped[path] for path in skipped.keys() & {each.session.path for each in chosen}}
    if skipped:
        lines = counted(sum(skipped.values()), "unreadable line")
        warn(f"Skipped {lines} in {counted(len(skipped), 'transcript')}, such as {min(skipped)}")
    if as_json:
        print_json(report_json(chosen, contents, skipped) | {"limits": limits_json(limits, chosen)})
        return
    from compact.cli.report_text import print_places, print_report

    filters = f" in {project}" * bool(project) + (f" since {moment(since).removesuffix(' 00:00')}" if since else "")
    if chosen:
        print_report(chosen, contents, filters, is_one_session=session is not None, show_all=show_all)
        has_saved = any(cut.was_consumed for each in chosen for cut in each.account.cuts)
        if not (has_saved or session or assistant or filters):
            _print_forecast()
    elif known and filters:
        say(f"No calls were made{filters}. `compact report` shows all of them.")
    else:
        print_places(assistant)
    print_limits(limits, chosen)


def _print_forecast() -> None:
    """It comes last, because the first one of a day takes a few seconds."""
    from compact.sessions.first_intake import wait_for_writer
    from compact.simulation.forecast import forecast
    from compact.workspace import open_workspace

    wait_for_writer()
    with open_workspace() as workspace:
        found = forecast(workspace)
    if found and found.saving_usd and found.saving_percent and found.saving_usd > 0:
        amount = f"{dollars(found.saving_usd)} ({found.saving_percent:.0f}%)"
        sessions = counted(found.sessions, "session")
        say(f"Would save   {amount} with {DEFAULT_POLICY}, simulated on your newest {sessions}")
        say(f"             to turn it on: {found.command}")
