"""The tables of `compact report`."""

from collections.abc import Sequence
from pathlib import PurePath

from compact.assistants import adapters
from compact.cli.output import print_table, say
from compact.ledger import baseline
from compact.ledger.totals import Totals, total_of
from compact.reports.accounts import SessionReport, breakdowns, rebuilds_by_cause
from compact.reports.contents import Contents
from compact.reports.harm import HARM_COLUMNS, HARM_TITLE, HARM_UNITS, harm_rows
from compact.tui.session_order import project_of
from compact.wording import WHY_NEGATIVE, counted, dollars, duration, moment, saving, short_id, tokens, without_links

_FIRST_ROWS = 10


def print_places(assistant: str | None) -> None:
    say("No calls were found. Looked in:")
    for adapter in adapters():
        if assistant in (None, adapter.name):
            say(f"  {adapter.title}: {', '.join(map(str, adapter.roots()))}")
    say("To see made-up sessions instead: compact demo")


def print_report(
    reports: Sequence[SessionReport], contents: Contents | None, filters: str, *, is_one_session: bool, show_all: bool
) -> None:
    limit = None if show_all else _FIRST_ROWS
    _print_sessions(reports, limit)
    for kind, groups in breakdowns(reports).items():
        if len(groups) > 1:
            _print_groups(kind, groups, limit)
    if is_one_session:
        _print_rebuilds(reports[0])
    elif causes := rebuilds_by_cause(reports):
        say("\nCache rebuilds", bold=True)
        rows = [
            (cause, c.count, tokens(c.tokens), dollars(c.usd, is_partial=c.is_partial)) for cause, c in causes.items()
        ]
        print_table(("Likely cause", "Times", "Tokens", "Extra cost"), rows)
    if contents:
        say("\nWhat fills the context (estimated)", bold=True)
        whole = sum(contents.tokens_by_kind.values())
        _print_shares("Kind", contents.tokens_by_kind, whole)
        if "other" in contents.tokens_by_kind:
            say("Other is what the transcript holds no text for, such as hidden thinking and images.", dim=True)
        if contents.tokens_by_tool:
            say()
            _print_shares("Tool", dict(list(contents.tokens_by_tool.items())[:limit]), whole)
    if harm := harm_rows(report.account for report in reports):
        say(f"\n{HARM_TITLE} ({HARM_UNITS})", bold=True)
        print_table(HARM_COLUMNS, harm)
    print_totals(reports, filters)


def print_totals(reports: Sequence[SessionReport], filters: str = "") -> None:
    totals = total_of(report.totals for report in reports)
    cuts = [cut for report in reports for cut in report.account.cuts]
    consumed = sum(cut.was_consumed for cut in cuts)
    say(f"\n{counted(totals.calls, 'call')} in {counted(len(reports), 'session')}{filters}", bold=True)
    say(
        f"Tokens       {totals.input_tokens:,} input, {totals.output_tokens:,} output, "
        f"{totals.cache_read_tokens:,} cache read, {totals.cache_write_tokens:,} cache write"
    )
    say(f"Cost         {_cost(totals)} at API list prices")
    if consumed or totals.summariser_calls or totals.cut_saving_tokens:
        say(f"Cuts saved   {_cut_saving(totals)}, estimated, by {counted(consumed, 'cut')} sent of {len(cuts)} started")
        if totals.unpriced_cut_tokens and totals.cut_saving_usd is not None:
            say(f"             and {tokens(totals.unpriced_cut_tokens)} tokens on models of unknown price")
        say(f"             net of cache rewrites and {counted(totals.summariser_calls, 'summariser call')}")
        if reread_usd := sum(report.account.reread_usd for report in reports):
            say(f"             and of {dollars(reread_usd)} for dropped text that the agent fetched again")
        say(f"             baseline: {baseline.NAME}")
        if (totals.cut_saving_usd or 0) < 0:
            say(f"             {WHY_NEGATIVE}")
    else:
        say("Cuts saved   nothing yet: no call has carried a cut")
    if totals.keep_warm_calls:
        net, calls = totals.avoided_rebuilds_usd - totals.keep_warm_usd, counted(totals.keep_warm_calls, "call")
        say(f"Kept warm    saved {dollars(net)}, estimated, net of {calls} that cost {dollars(totals.keep_warm_usd)}")
    cache_saving = dollars(totals.known_cache_saving_usd, is_partial=totals.is_partial)
    say(f"Cache saved  {cache_saving}, by the provider's cache and not by us")
    if totals.unpriced_calls:
        models = {line.model or "unnamed" for r in reports for line in r.account.lines if line.totals.unpriced_calls}
        say(f"Not counted  {counted(totals.unpriced_calls, 'call')} of unknown price: {', '.join(sorted(models))}")
        say('             a [prices."MODEL"] table in config.toml gives one')
    if totals.calls_without_usage:
        say(f"Not counted  {counted(totals.calls_without_usage, 'call')} whose usage the transcript does not give")
    if totals.underpriced_calls:
        say(f"Counted low  {counted(totals.underpriced_calls, 'call')} with no final usage, or no price for their tier")


def _print_shares(name: str, sizes: dict[str, int], whole: int) -> None:
    rows = [(key, tokens(size), f"{size / (whole or 1):.0%}") for key, size in sizes.items()]
    print_table((name, "Tokens", "Share"), rows)


def _print_sessions(reports: Sequence[SessionReport], limit: int | None) -> None:
    ids = {report.session.id for report in reports}
    listed = reports if limit is None else [r for r in reports if r.session.parent_id not in ids][:limit]
    rows = [
        (
            short_id(report.session.id),
            moment(report.session.active_at)[:10],
            ": ".join(filter(None, (project_of(report.session), without_links(report.session.title)))),
            f"{report.totals.calls:,}",
            tokens(report.account.context_tokens),
            _cost(report.totals),
        )
        for report in listed
    ]
    print_table(("Session", "Active", "<Project and title", "Calls", "Context", "Cost"), rows, text_columns=2)
    if len(listed) < len(reports):
        say(f"and {len(reports) - len(listed):,} more, subagents included; --all lists them", dim=True)


def _print_groups(kind: str, groups: dict[str, Totals], limit: int | None) -> None:
    names = sorted(groups, key=lambda name: name if kind == "day" else groups[name].priced_usd, reverse=True)
    rows = [
        (
            "/".join(PurePath(name).parts[-2:]) if kind == "project" else name,
            f"{groups[name].calls:,}",
            f"{groups[name].cached_share:.0%}",
            _cost(groups[name]),
            dollars(groups[name].known_cache_saving_usd, is_partial=groups[name].is_partial),
            _cut_saving(groups[name]),
        )
        for name in names[:limit]
    ]
    say()
    print_table((f"<{kind.title()}", "Calls", "Cached", "Cost", "Cache saved", "Cuts saved"), rows)
    if len(rows) < len(names):
        say(f"and {len(names) - len(rows):,} more", dim=True)


def _print_rebuilds(report: SessionReport) -> None:
    if not report.account.rebuilds:
        return
    say(f"\nCache rebuilds (the cache lives {duration(report.account.ttl_seconds)})", bold=True)
    rows = [
        (moment(r.at), r.cause, r.call + 1, duration(r.idle_seconds), tokens(r.tokens), dollars(r.cost_usd))
        for r in report.account.rebuilds
    ]
    print_table(("When", "Likely cause", "Call", "After", "Tokens", "Extra cost"), rows, text_columns=2)


def _cost(totals: Totals) -> str:
    return dollars(totals.cost_usd, is_partial=totals.is_partial)


def _cut_saving(totals: Totals) -> str:
    return saving(totals.cut_saving_usd, totals.cut_saving_tokens)
