"""`compact simulate`."""

import json
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from compact.cli.options import complete_policy, complete_session, json_option, show_progress, threshold_option
from compact.cli.output import print_json, print_table, say, tell
from compact.errors import CompactError
from compact.wording import counted, dollars, tokens

if TYPE_CHECKING:
    from compact.history.cuts import Cut
    from compact.history.sessions import Session
    from compact.simulation import Simulation, Total
    from compact.simulation.replay import Setup, SimulatedRoute
    from compact.workspace import Workspace


@click.command()
@click.argument("sessions", metavar="[SESSION]...", nargs=-1, shell_complete=complete_session)
@click.option(
    "--policy",
    "policies",
    metavar="P",
    multiple=True,
    shell_complete=complete_policy,
    help="A policy to compare; repeat it for several. Default: all, or with --trace the configured one.",
)
@click.option(
    "--route",
    type=click.Choice(["live", "boundary", "proxy"], case_sensitive=False),
    default="live",
    help="live (the default): a cut before any call. boundary: only between turns, once the cache has expired. "
    "proxy: as live, with the proxy's cache breakpoint and summaries.",
)
@threshold_option
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Without a SESSION, the newest N sessions. Default: 30."
)
@click.option(
    "--call-summariser", is_flag=True, help="Have the configured model write the summaries. This costs money."
)
@click.option(
    "--summary-tokens",
    type=click.IntRange(min=1),
    metavar="N",
    help="Keep summaries under N tokens, if your model writes short ones. Default: an eighth of what they replace.",
)
@click.option(
    "--cache-lifetime",
    type=click.Choice(["5m", "1h"], case_sensitive=False),
    help="Replay Claude's calls with this cache lifetime. Default: as it was.",
)
@click.option(
    "--keep-warm", type=click.IntRange(0, 50), default=0, metavar="N", help="Up to N keep-warm calls in a pause."
)
@click.option("--trace", is_flag=True, help="Print one JSON line for each cut of one policy, with its blocks.")
@json_option
def simulate(
    sessions: tuple[str, ...],
    policies: tuple[str, ...],
    route: "SimulatedRoute",
    threshold: int | None,
    limit: int | None,
    call_summariser: bool,
    summary_tokens: int | None,
    cache_lifetime: str | None,
    keep_warm: int,
    trace: bool,
    as_json: bool,
) -> None:
    """Replay sessions under several policies, and compare each with the real bill.

    It measures cost and lost context, not task success. It changes no transcript, and calls no model unless asked.

    \b
    Examples:
      compact simulate
      compact simulate last --policy auto --policy cliff --route boundary
      compact simulate last --policy auto --trace
    """
    from compact.cutting.summarisers import SummariserSettings
    from compact.policies import POLICIES, policy_named
    from compact.simulation.replay import Setup
    from compact.workspace import open_workspace

    with open_workspace(threshold_tokens=threshold) as workspace:
        named = list(dict.fromkeys(policy_named(name).name for typed in policies for name in typed.split(",")))
        names = named or ([workspace.config.policy] if trace else list(POLICIES))
        if trace and len(names) > 1:
            raise click.UsageError("--trace shows the cuts of one policy. Give --policy once.")
        if call_summariser and summary_tokens:
            raise click.UsageError("--summary-tokens stands in for a model. Leave it out with --call-summariser.")
        if call_summariser and workspace.config.summariser.kind == "extractive":
            raise CompactError("--call-summariser needs a model. Set `kind` under [summariser] in your config.")
        summariser = workspace.config.summariser if call_summariser else SummariserSettings()
        setup = Setup(
            route,
            summariser,
            _print_cut if trace else None,
            with_clearing=not trace,
            cache_lifetime=cache_lifetime or "",
            keep_warm_calls=keep_warm,
            summary_tokens=summary_tokens,
        )
        simulations = list(_with_progress(_simulations(workspace, sessions, names, setup, limit)))
    if as_json and not trace:
        print_json(_as_json(simulations, setup))
    elif not simulations:
        tell("No session with a model call was found. `compact doctor` shows where compact looks.")
    elif not trace:
        _print(simulations, setup)


def _simulations(
    workspace: "Workspace", texts: Sequence[str], policies: Sequence[str], setup: "Setup", limit: int | None
) -> Iterator["Simulation"]:
    from compact import simulation
    from compact.sessions.intake import catch_up

    if not texts:
        catch_up(workspace, on_batch=show_progress)
        return simulation.simulate_recent(workspace, policies, setup, limit or simulation.RECENT_SESSIONS)
    sessions = dict.fromkeys(_session(workspace, text) for text in texts)
    return (simulation.simulate(workspace, session, policies, setup) for session in sessions)


def _session(workspace: "Workspace", text: str) -> "Session":
    """A file that is only simulated stays out of the ledger."""
    from compact.sessions.lookup import find_session, session_in, source_at, transcript_path

    return session_in(source_at(path)) if (path := transcript_path(text)) else find_session(workspace, text)


def _with_progress(simulations: Iterator["Simulation"]) -> Iterator["Simulation"]:
    is_shown = sys.stderr.isatty()
    for number, simulation in enumerate(simulations, 1):
        if is_shown:
            click.echo(f"Simulated {counted(number, 'session')}\r", err=True, nl=False)
        yield simulation
    if is_shown:
        click.echo(" " * 30 + "\r", err=True, nl=False)


def _print_cut(cut: "Cut", call_id: str) -> None:
    click.echo(json.dumps({"before_call": call_id, "first_kept_call": cut.first_kept_id, "blocks": cut.blocks}))


def _as_json(simulations: Sequence["Simulation"], setup: "Setup") -> dict[str, Any]:
    from compact.simulation import BASELINE, baseline_totals, totals

    return {
        "baseline": BASELINE,
        "route": setup.route,
        "notes": list(_notes(totals(simulations), setup)),
        "policies": totals(simulations),
        "other_baselines": baseline_totals(simulations),
        "sessions": [
            {"assistant": s.session.assistant, "id": s.session.id, "bill_usd": own[0].bill_usd, "policies": own}
            for s in simulations
            if (own := totals([s]))
        ],
    }


def _print(simulations: Sequence["Simulation"], setup: "Setup") -> None:
    from compact.simulation import BASELINE, baseline_totals, totals, with_subagents

    results = totals(simulations)
    first, real_peak = results[0], max(max(s.curve, default=0) for s in with_subagents(simulations))
    sessions = counted(len(simulations), "session") + f" and {counted(first.subagents, 'subagent')}" * bool(
        first.subagents
    )
    say(f"{sessions}, {counted(first.calls, 'call')}, {setup.route} route\n", bold=True)
    rows: list[tuple[str, ...]] = [("real bill", dollars(first.bill_usd), "", tokens(real_peak), "", "", "", "", "")]
    rows += map(_row, (*baseline_totals(simulations), *results))
    print_table(("Policy", "Cost", "Saving", "Peak", "Started", "Sent", "Waits", "Overlap", "Misses"), rows)
    say()
    for note in (*_spread(simulations), f"The baseline is {BASELINE}.", *_notes(results, setup)):
        say(textwrap.fill(note, 80))


def _spread(simulations: Sequence["Simulation"]) -> Iterator[str]:
    """Of the first policy. A total hides that a few long sessions make most of it."""
    from statistics import median

    from compact.simulation import totals

    each = [totals([simulation])[0] for simulation in simulations]
    shares = [total.saving_percent for total in each if total.saving_percent is not None]
    if len(shares) > 1:
        span = f"{min(shares):z.0f}% to {max(shares):z.0f}%"
        yield f"By session, {each[0].policy} saves from {span}, and {median(shares):z.0f}% at the median."


def _row(total: "Total") -> tuple[str, ...]:
    waits = counted(total.blocking_summaries, "wait")
    return (
        f"{total.policy} (inferred)" if total.is_inferred else total.policy,
        dollars(total.cost_usd),
        "unknown" if total.saving_percent is None else f"{total.saving_percent:z.1f}%",
        tokens(total.peak_tokens),
        str(total.cuts_started),
        str(total.cuts_consumed),
        waits if total.blocking_seconds is None else f"{total.blocking_seconds:,.0f} s",
        "" if total.overlapped_share is None else f"{total.overlapped_share:.0%}",
        f"{total.misses_per_100_calls:.1f}",
    )


def _notes(results: Sequence["Total"], setup: "Setup") -> Iterator[str]:
    from compact.simulation import CAVEAT, clearing
    from compact.simulation.replay import SUMMARY_TOKENS_PER_SECOND

    yield CAVEAT
    yield clearing.DESCRIPTION
    yield "Misses, per 100 calls, used a name or edited a line that had been dropped. Each is charged as a re-read."
    if unpriced := max((total.sessions - total.priced_sessions for total in results), default=0):
        yield f"Costs leave out {counted(unpriced, 'session')} whose price or usage is unknown."
    if setup.route == "boundary":
        yield "The client is taken to have been closed and resumed at every pause that outlasted the cache."
    if setup.summariser.kind == "extractive" and any(total.summaries for total in results):
        yield (
            "No model was called: summaries are extractive, and charged as if the session's model had written them. "
            "How long a wait for one would take is unknown. Overlap is the share of their time in which the agent "
            f"went on working, if they are written at {SUMMARY_TOKENS_PER_SECOND} tokens a second."
        )
    if any(total.is_inferred for total in results):
        yield "The agent marked no spans, so they are inferred from the transcript, with extracts for notes."
