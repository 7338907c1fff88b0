"""`compact report`."""

import re
from datetime import date, timedelta
from pathlib import Path

import click

from compact.assistants import ASSISTANTS
from compact.cli.options import complete_session, json_option, show_progress
from compact.cli.output import print_json, say, warn
from compact.wording import counted, dollars


def _first_day(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    text = text.strip().lower()
    text = {"today": "0d", "yesterday": "1d"}.get(text, text)
    try:
        if span := re.fullmatch(r"(\d+) ?([dw])", text):
            return str(date.today() - timedelta(days=int(span[1]) * (7 if span[2] == "w" else 1)))
        return str(date.fromisoformat(text))
    except (ValueError, OverflowError):
        raise click.BadParameter("give a day such as 2026-03-31, today, yesterday, 7d or 2w.") from None


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--assistant", type=click.Choice(ASSISTANTS, case_sensitive=False), help="Only this assistant.")
@click.option("--since", metavar="D", callback=_first_day, help="From this day on: 2026-03-31, today, 7d or 2w.")
@click.option("--project", type=click.Path(path_type=Path), metavar="DIR", help="Only sessions in or below it.")
@click.option("--all", "show_all", is_flag=True, help="List every row, not only the first few of each table.")
@json_option
def report(
    session: str | None, assistant: str | None, since: str | None, project: Path | None, show_all: bool, as_json: bool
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
    from compact.engine import reports
    from compact.engine.intake import Intake, catch_up, find_sources
    from compact.engine.lookup import find_session, names_outside_file
    from compact.engine.state import open_engine

    with open_engine() as engine:
        contents = None
        if session is None:

            def on_batch(batch: Intake) -> None:
                show_progress(batch)
                if batch.done_bytes < batch.total_bytes:
                    reports.prepare_accounts(engine, batch.sessions)

            catch_up(engine, find_sources([assistant]) if assistant else None, on_batch)
            rows = [row for row in engine.ledger.sessions.all() if assistant in (None, row.session.assistant)]
            chosen = [each for each in reports.report_on(engine, rows) if each.account.lines]
        else:
            from compact.engine.epochs import inspect

            found = find_session(engine, session, assistant)
            contents = inspect(engine, found).contents
            chosen = (reports.file_report if names_outside_file(session) else reports.family_report)(engine, found)
        skipped = engine.ledger.transcripts.skipped_lines(assistant)
    has_calls = bool(chosen)
    if project:
        chosen = [each for each in chosen if reports.is_inside(each.session, project.expanduser().absolute())]
    if since:
        chosen = reports.since(chosen, since)
    if session or project or since:
        skipped = {path: skipped[path] for path in skipped.keys() & {each.session.path for each in chosen}}
    if skipped:
        lines = counted(sum(skipped.values()), "unreadable line")
        warn(f"Skipped {lines} in {counted(len(skipped), 'transcript')}, such as {min(skipped)}")
    if as_json:
        print_json(report_json(chosen, contents, skipped))
    elif has_calls and not chosen:
        filters = f" in {project}" * bool(project) + f" since {since}" * bool(since)
        say(f"No calls were made{filters}. `compact report` shows all of them.")
    else:
        from compact.cli.report_text import print_report

        print_report(chosen, contents, is_one_session=session is not None, show_all=show_all)
        has_saved = any("consumed" in cut.reached for each in chosen for cut in each.account.cuts)
        if chosen and not (has_saved or session or assistant or project or since):
            _print_forecast()


def _print_forecast() -> None:
    """It comes last, because the first one of a day takes a few seconds."""
    from compact.engine.forecast import POLICY, forecast
    from compact.engine.state import open_engine

    with open_engine() as engine:
        found = forecast(engine)
    if found and found.saving_usd and found.saving_percent and found.saving_usd > 0:
        amount = f"{dollars(found.saving_usd)} ({found.saving_percent:.0f}%)"
        say(f"Would save   {amount} with {POLICY}, simulated on your newest {counted(found.sessions, 'session')}")
        say(f"             to turn it on: {found.command}")
