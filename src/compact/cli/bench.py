"""`compact bench prepare`, `run` and `report`."""

import math
import re
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from compact.cli.options import complete_policy, json_option, threshold_option
from compact.cli.output import print_json, print_table, say, tell, warn
from compact.errors import CompactError
from compact.system import stdin_is_terminal
from compact.wording import counted, dollars, one_line

if TYPE_CHECKING:
    from compact.bench.plans import RunPlan
    from compact.bench.preparation import Prepared
    from compact.bench.results import Comparison

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_TOKENS = click.IntRange(1, 10**9)


class _Positive(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(0, 1e6, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number

    def _describe_range(self) -> str:
        return "above 0, up to a million"


def _shard(ctx: click.Context, param: click.Parameter, typed: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", typed.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("it takes I/N with I from 1 to N, such as 2/3.")
    return int(found[1]), int(found[2])


def _sandbox_options(command: Callable[..., None]) -> Callable[..., None]:
    shared = click.Path(exists=True, path_type=Path)
    for option in (
        click.option("--no-sandbox", is_flag=True, help="Do without bubblewrap."),
        click.option("--env", "variables", multiple=True, metavar="NAME", help="Pass this variable on too."),
        click.option("--share", multiple=True, type=shared, help="Let the sandbox read this too."),
    ):
        command = option(command)
    return command


@click.group()
def bench() -> None:
    """Compare policies on a repository's release history.

    An agent makes the changes between two releases in one long conversation. The later release's tests score it.

    \b
    Example:
      compact bench prepare . --base v1.0 --target v1.1 --out ../t1 --test-command pytest
      compact bench run ../t1 --model claude-sonnet-5-5 --policy none --policy auto --max-usd 40
      compact bench report ../t1
    """


@bench.command()
@click.argument("repo", type=_FOLDER)
@click.option("--base", required=True, metavar="REF", help="The release that the agent starts from.")
@click.option("--target", required=True, metavar="REF", help="The release that it is to arrive at.")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="A new folder.")
@click.option("--test-command", default="", metavar="CMD", help="Runs the tests, and writes JUnit XML to {junit}.")
@click.option("--junit", default="", metavar="GLOB", help="Where it writes that XML, if it cannot be told.")
@click.option("--test-timeout", type=_Positive(), metavar="SECONDS", help="Default: ten times the target's time.")
@click.option("--test-path", multiple=True, metavar="PATTERN", help="More test files, as in .gitignore; ! exempts.")
@click.option("--changelog", default="", metavar="PATH", help="A path in the target, or a file of your own.")
@click.option("--generated", multiple=True, metavar="PATH", help="A built file in REPO that git does not hold.")
@_sandbox_options
@json_option
def prepare(
    repo: Path,
    base: str,
    target: str,
    out: Path,
    test_command: str,
    junit: str,
    test_timeout: float | None,
    test_path: tuple[str, ...],
    changelog: str,
    generated: tuple[str, ...],
    share: tuple[Path, ...],
    variables: tuple[str, ...],
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Turn two releases into requests, a workspace and hidden tests.

    The requests are the changelog's items, or else the titles of pull requests and commits. REPO is only read. pytest
    needs no {junit}.

    \b
    Examples:
      compact bench prepare . --base v1.0 --target v1.1 --out ../t1 --test-command pytest
      compact bench prepare . --base v2.0 --target v2.1 --out ../t2 \\
        --test-command 'gotestsum --junitfile {junit}'
    """
    from compact.bench import preparation
    from compact.bench.sandbox import Access
    from compact.bench.transition import Suite

    _stop_in_order()
    suite = Suite(command=test_command.strip(), reports=junit, timeout_seconds=test_timeout, paths=test_path)
    prepared = preparation.prepare(
        repo, (base, target), out, suite, changelog, Access(not no_sandbox, share, variables), tell, generated
    )
    if as_json:
        print_json({"version": 1, "folder": str(out.resolve()), **_fields(prepared)})
    else:
        _print_prepared(prepared, out)
    for warning in prepared.warnings:
        warn(warning)


@bench.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR...")
@click.option("--paired", is_flag=True, help="Run uncut up to --threshold, then go on from a copy under each policy.")
@click.option("--preset", type=click.Choice(["small"], False), help="A ready paired run, which is prepared in DIR.")
@click.option("--assistant", type=click.Choice(["claude", "codex"], False), default="claude", help="Default claude.")
@click.option("--model", required=True, help="Its full name.")
@click.option(
    "--policy",
    "policies",
    multiple=True,
    default=["none", "auto"],
    metavar="P",
    shell_complete=complete_policy,
    help="Give it once for each. Default: none and auto.",
)
@click.option("--repeats", type=click.IntRange(1, 1000), default=1, metavar="K", help="Of each trial. Default 1.")
@click.option("--max-usd", required=True, type=_Positive(), metavar="USD", help="The cap, with earlier attempts.")
@click.option("--deadline", type=_Positive(), default=120, metavar="MINUTES", help="For each trial. Default 120.")
@click.option("--window", type=_TOKENS, metavar="TOKENS", help="The context window, for policy and assistant.")
@click.option("--output-reserve", type=_TOKENS, metavar="TOKENS", help="The part of it kept for the answer.")
@threshold_option
@click.option("--shard", default="1/1", callback=_shard, metavar="I/N", help="Run only this share of the trials.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@_sandbox_options
@json_option
def run(
    folders: Sequence[Path],
    paired: bool,
    preset: str | None,
    assistant: str,
    model: str,
    policies: tuple[str, ...],
    repeats: int,
    max_usd: float,
    deadline: float,
    window: int | None,
    output_reserve: int | None,
    threshold: int | None,
    shard: tuple[int, int],
    yes: bool,
    share: tuple[Path, ...],
    variables: tuple[str, ...],
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Drive a real assistant through the requests, under each policy.

    It runs commands that a model writes, and it spends money. The key comes from the environment. After an
    interruption, the same command goes on with the unfinished trials.

    \b
    Examples:
      compact bench run ../small --preset small --model claude-sonnet-5-5 --max-usd 10
      compact bench run ../t1 ../t2 --model claude-sonnet-5-5 --window 100000 --repeats 3 --max-usd 200
      compact bench run ../t1 --assistant codex --model gpt-6.1-sol --max-usd 40 --shard 1/2 --yes
    """
    from msgspec.structs import replace

    from compact.bench.plans import Shard, plan_run, setup_of
    from compact.bench.preset import SHARED_REQUESTS, THRESHOLD_TOKENS, prepare_preset
    from compact.bench.results import compare
    from compact.bench.runner import run_plan
    from compact.bench.sandbox import Access
    from compact.config import load_config

    if preset and len(folders) > 1:
        raise click.UsageError("--preset takes one folder to work in.")
    threshold = threshold or (THRESHOLD_TOKENS if preset else None)
    config = load_config(window_tokens=window, output_reserve_tokens=output_reserve, threshold_tokens=threshold)
    setup = setup_of(config, assistant, model, deadline * 60, is_paired=paired or bool(preset))
    access = Access(not no_sandbox, share, variables)
    if preset:
        setup, folders = (
            replace(setup, fewest_shared_requests=SHARED_REQUESTS),
            prepare_preset(folders[0], access, tell),
        )
    plan = plan_run(
        folders, policies, repeats, Shard(*shard), setup=setup, config=config, access=access, cap_usd=max_usd
    )
    if plan.unfinished():
        _ask_first(plan, yes, is_preset=bool(preset))
        _stop_in_order()
        try:
            run_plan(plan, tell)
        except KeyboardInterrupt:
            tell("Interrupted. Finished trials are kept, and the same command goes on from here.")
            sys.exit(130)
    else:
        tell("All of these trials have been run." if plan.jobs else "This shard has no trials.")
    _print_report(compare(plan.attempts()), as_json)


@bench.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--baseline", metavar="P", shell_complete=complete_policy, help="Default: none, if that was run.")
@click.option("--markdown", type=click.Path(dir_okay=False, allow_dash=True), help="Write a page; - prints it.")
@click.option("--wiki", is_flag=True, help="Put that page into this project's wiki.")
@json_option
def report(paths: tuple[Path, ...], baseline: str | None, markdown: str | None, wiki: bool, as_json: bool) -> None:
    """Compare the policies. PATH is a prepared folder, a trial's file, or a folder of either.

    \b
    Examples:
      compact bench report ../t1 ../t2 --baseline summary
      compact bench report shards/ --markdown results.md --wiki
    """
    from compact.bench.page import file_in_wiki, markdown_page
    from compact.bench.results import compare
    from compact.bench.trials import load_trials

    if markdown == "-" and as_json:
        raise click.UsageError("--json and --markdown - both print. Give --markdown a file.")
    if not (attempts := load_trials(paths)):
        raise CompactError(f"There are no trials in {', '.join(map(str, paths))}. Make some with: compact bench run")
    comparisons = compare(attempts, baseline and baseline.strip().lower())
    if wiki:
        tell(f"Wrote {file_in_wiki(comparisons, Path.cwd())}")
    if markdown == "-":
        say(markdown_page(comparisons).rstrip())
        return
    if markdown:
        Path(markdown).write_text(markdown_page(comparisons), "utf-8")
        tell(f"Wrote {markdown}")
    _print_report(comparisons, as_json)


def _stop_in_order() -> None:
    """As on Ctrl-C: the programs that we started are ended, and what was spent is recorded."""
    for number in [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]:
        if (previous := signal.getsignal(number)) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
            click.get_current_context().call_on_close(partial(signal.signal, number, previous))


def _ask_first(plan: "RunPlan", is_confirmed: bool, is_preset: bool) -> None:
    from compact.bench.preset import ASSUMPTIONS, estimate_usd
    from compact.bench.tables import conditions

    setup, left = plan.setup, plan.unfinished()
    requests = counted(sum(len(job.transition.requests) for job in left), "request")
    tell(f"To run: {len(left)} of {counted(len(plan.jobs), 'trial')}, {'at most ' * setup.is_paired}{requests} in all.")
    tell(f"Each has {setup.model} in {setup.assistant} {plan.assistant_version}; {conditions(setup)}.")
    if is_preset:
        tell(f"Estimated cost: {dollars(estimate_usd(plan))}, with {ASSUMPTIONS}.")
    tell(f"It stops at {dollars(plan.cap_usd)} in list prices, of which {dollars(plan.spent_usd())} is spent.")
    if plan.sandbox.bubblewrap:
        tell("The model's commands run unasked, in a sandbox that hides your home but has the network.")
    else:
        warn(f"The model's commands run unasked, with all your rights and no sandbox: {plan.sandbox.lack}.")
    if not is_confirmed:
        if not stdin_is_terminal():
            raise CompactError("Nothing was run, since there is no terminal to ask on. To agree, add --yes.")
        click.confirm("Start?", abort=True, err=True)


def _fields(prepared: "Prepared") -> dict[str, Any]:
    manifest, expected = prepared.manifest, prepared.manifest.expected
    return {
        "name": manifest.name,
        "changelog": prepared.changelog,
        "requests": prepared.requests,
        "generated": prepared.generated,
        "interface": prepared.interface,
        "tests": expected if manifest.suite.command else None,
        "ways_to_the_answer": prepared.ways,
        "warnings": prepared.warnings,
    }


def _print_prepared(prepared: "Prepared", out: Path) -> None:
    expected = prepared.manifest.expected
    say(f"Prepared {one_line(prepared.manifest.name)} in {out}", bold=True)
    say(f"{counted(len(prepared.requests), 'request')} from {prepared.changelog}.")
    if prepared.interface:
        say(one_line(f"The first one now also gives names that the tests use: {', '.join(prepared.interface)}"))
    if prepared.generated:
        say(one_line(f"Added to both releases, since a build writes them: {', '.join(prepared.generated)}"))
    if prepared.manifest.suite.command:
        say(f"Tests that go from failing to passing: {len(expected.to_fix):,}")
        say(f"Tests that must keep passing: {len(expected.to_keep):,}")
        say(f"Tests left out, as flaky, not passed by the target or needing only a name: {len(expected.left_out):,}")
        say("The target itself scores 100%.")
    say("\nWays to the answer", bold=True)
    for way in prepared.ways:
        say(f"  {way.name:<18}{way.status:<15}{way.detail}")
    say(f"\nRead and edit {out / 'requests.json'} now: the first run fixes it.")


def _print_report(comparisons: Sequence["Comparison"], as_json: bool) -> None:
    import msgspec

    from compact.bench.tables import Heading, TextChart, TextTable, parts_of

    if as_json:
        builtins = msgspec.to_builtins(comparisons)
        for comparison, fields in zip(comparisons, builtins, strict=True):
            for trial, more in zip(comparison.trials, fields["trials"], strict=True):
                if trial.rollout:
                    del more["rollout"]["sketch"]
                more |= {"fixed": trial.fixed, "has_tested_compaction": trial.has_tested_compaction}
        print_json({"version": 1, "comparisons": builtins})
        return
    for part in (part for comparison in comparisons for part in parts_of(comparison)):
        if isinstance(part, Heading):
            say(f"\n{one_line(part.text)}", bold=True)
        elif isinstance(part, TextTable):
            print_table(part.headers, part.rows, text_columns=part.text_columns)
        else:
            say("\n".join(part.lines) if isinstance(part, TextChart) else one_line(part))
