"""A comparison as headings, tables and notes, which the terminal and the markdown page both show."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from compact.bench.best_of_k import BestOfK, Score
from compact.bench.chart import cost_against_accuracy
from compact.bench.intervals import MIN_TRANSITIONS
from compact.bench.results import Comparison, Difference, PolicyResult
from compact.bench.trials import Trial, TrialSetup
from compact.wording import counted, dollars


class Heading(NamedTuple):
    text: str
    level: int = 3


class TextTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1


class TextChart(NamedTuple):
    lines: list[str]


Part = Heading | TextTable | TextChart | str


def conditions(setup: TrialSetup) -> str:
    sizes = {"window": setup.window_tokens, "threshold": setup.threshold_tokens}
    stated = "a shared start, " * setup.is_paired + "".join(
        f"{name} {size:,}, " for name, size in sizes.items() if size
    )
    return (
        f"{stated}output reserve {setup.output_reserve_tokens:,} tokens, deadline {setup.deadline_seconds / 60:g} min"
    )


def parts_of(comparison: Comparison) -> Iterator[Part]:
    setup, policies = comparison.setup, comparison.policies
    yield Heading(f"{setup.model} in {setup.assistant}", 2)
    yield (
        f"{counted(len(comparison.trials), 'trial')} on {counted(comparison.transitions, 'transition')}; "
        f"{conditions(setup)}, settings {setup.settings or 'default'}. "
        f"Spent in all, at list prices: {dollars(comparison.spent_usd, is_partial=comparison.spent_is_partial)}."
    )
    yield from _cautions(comparison)
    if not policies:
        return
    yield Heading("Work done")
    headers = ["Policy", "Trials", "Accuracy", "95% interval", "Fully passed", "In any repeat", "Regressions"]
    yield TextTable(headers, [*map(_work_row, policies)])
    yield Heading(f"Cost of a trial{' after the shared start' * setup.is_paired}")
    yield TextTable(
        ["Policy", "Bill", "Summaries", "Cache hits", "Summary time overlapped"], [*map(_cost_row, policies)]
    )
    yield Heading("Times")
    headers = ["Policy", "Of", "Count", "Least", "Median", "90th percentile", "Most"]
    yield TextTable(headers, [row for result in policies for row in _time_rows(result)], 2)
    yield Heading("Cuts in all trials")
    yield TextTable(["Policy", "Started", "Delivered", "Sent", "Assistant's own"], [*map(_cuts_row, policies)])
    yield Heading("Cost against accuracy")
    yield TextChart(cost_against_accuracy(policies))
    if comparison.differences:
        yield Heading(f"Differences from the baseline {comparison.baseline}, paired by transition")
        headers = ["Policy", "Measure", "Verdict", "Pairs", "Difference", "95% interval"]
        yield TextTable(headers, [*map(_difference_row, comparison.differences)], 3)
    if comparison.best_of_k:
        yield Heading("Best of k at equal cost: accuracy, with transitions fully passed in brackets")
        yield (
            "The selector is compact's own: the fewest visible tests broken, then the patch that agrees most with the "
            "others. It never sees the hidden tests, and it is wrong when most of the patches are."
        )
        headers = ["Budget", "Policy", "k", "Cost", "Picked", "Random pick", "Any of k"]
        yield TextTable(headers, [*map(_best_of_k_row, comparison.best_of_k)], 2)
    yield Heading("Tests fixed after each request, with regressions in brackets")
    for trial in comparison.trials:
        yield _progress_line(trial)


def _cautions(comparison: Comparison) -> Iterator[str]:
    trials, policies = comparison.trials, comparison.policies
    if policies and comparison.transitions < MIN_TRANSITIONS:
        yield (
            f"Nothing can be concluded from {counted(comparison.transitions, 'transition')}: an interval needs "
            f"at least {MIN_TRANSITIONS}, and more repeats do not make up for them."
        )
    elif any(difference.verdict == "too few transitions" for difference in comparison.differences):
        yield f"Nothing can be concluded from a difference with fewer than {MIN_TRANSITIONS} pairs."
    if untested := [
        f"{p.trials_without_compaction} of {p.trials} under {p.policy}" for p in policies if p.trials_without_compaction
    ]:
        too_few = "no cut" if comparison.setup.is_paired else "fewer than two cuts"
        yield f"Trials with {too_few} have not tested compaction: {', '.join(untested)}."
    if compacted := sum(bool(trial.start and trial.cuts.native) for trial in trials if trial.policy == "none"):
        yield f"In {counted(compacted, 'trial')} under none the assistant compacted by itself, so none is not uncut."
    if any(result.transitions < comparison.transitions for result in policies):
        yield "Not every policy has run every transition, so compare them by the paired differences only."
    if unfinished := comparison.unfinished:
        names = ", ".join(f"{trial.name} ({trial.state})" for trial in unfinished)
        yield f"{counted(len(unfinished), 'attempt')} gave no score, and only the sum spent includes that: {names}."
    if any(result.cost_is_partial for result in policies):
        yield 'A bill with "+" leaves out calls whose price or usage is unknown.'
    if exposed := sum(not trial.is_sandboxed for trial in trials):
        yield f"In {counted(exposed, 'trial')} no sandbox kept the hidden tests out of the agent's reach."
    if len(versions := sorted({trial.assistant_version for trial in trials})) > 1:
        yield f"The assistant's version differs between trials: {', '.join(versions)}."


def _work_row(result: PolicyResult) -> list[str]:
    bounds = result.accuracy.interval
    return [
        result.policy,
        str(result.trials),
        f"{result.accuracy.mean:.1%}",
        f"{bounds[0]:.1%} to {bounds[1]:.1%}" if bounds else "none",
        f"{round(result.fully_passed, 2):g} of {result.transitions}",
        f"{result.passed_in_any_repeat} of {result.transitions} (k={result.repeats})",
        f"{round(result.regressions, 1):g}",
    ]


def _cost_row(result: PolicyResult) -> list[str]:
    return [
        result.policy,
        dollars(result.cost_usd, is_partial=result.cost_is_partial),
        dollars(None if result.cost_usd is None else result.summaries_usd),
        "unknown" if result.cache_hit_rate is None else f"{result.cache_hit_rate:.1%}",
        "none written" if result.overlapped_share is None else f"{result.overlapped_share:.0%}",
    ]


def _time_rows(result: PolicyResult) -> Iterator[list[str]]:
    for key, name in (("trial", "a trial"), ("request", "a request"), ("blocked", "blocked in a trial")):
        times = result.seconds[key]
        figures = (times.least, times.median, times.ninth_decile, times.most) if times else (None,) * 4
        yield [result.policy, name, str(times.count if times else 0), *map(_seconds, figures)]


def _best_of_k_row(row: BestOfK) -> list[str]:
    def shown(score: Score) -> str:
        return f"{score.accuracy:.1%} ({round(score.fully_passed, 2):g} of {row.transitions})"

    scores = map(shown, (row.picked, row.random, row.any_of_k))
    return [dollars(row.budget_usd), row.policy, str(row.k), dollars(row.cost_usd), *scores]


def _cuts_row(result: PolicyResult) -> list[str]:
    cuts = result.cuts
    return [result.policy, *map(str, (cuts.started, cuts.applied, cuts.consumed, cuts.native))]


def _difference_row(found: Difference) -> list[str]:
    forms: dict[str, tuple[str, Callable[[float], str]]] = {
        "accuracy": ("accuracy", lambda value: f"{100 * value:+.1f} points"),
        "regressions": ("regressions", lambda value: f"{value:+.1f}"),
        "cost_usd": ("bill", lambda value: f"{'+' * (value >= 0)}{dollars(value)}"),
        "wall_seconds": ("wall time", lambda value: f"{value:+,.1f} s"),
    }
    name, shown = forms[found.measure]
    bounds = " to ".join(map(shown, found.difference.interval or ())) or "none"
    pair = f"{found.policy} against {found.baseline}"
    return [pair, name, found.verdict, str(found.difference.transitions), shown(found.difference.mean), bounds]


def _progress_line(trial: Trial) -> str:
    counts = [
        f"{after.fixed}({after.regressions})" if after.regressions else str(after.fixed) for after in trial.progress
    ]
    if trial.start:
        counts.insert(trial.shared_requests, "then")
    steps = " ".join(counts)
    refusals = sum(bool(after.error) for after in trial.progress) - (not trial.has_met_deadline)
    flags = {
        "Compaction not tested": not trial.has_tested_compaction,
        f"Out of time in request {len(trial.progress)} of {trial.requests}": not trial.has_met_deadline,
        f"{counted(refusals, 'request')} ended in an error": refusals > 0,
        f"Edits to {counted(len(trial.ignored_edits), 'test file')} ignored": trial.ignored_edits,
    }
    title = f"{trial.transition_name}, {trial.policy}, repeat {trial.repeat}"
    return (
        ". ".join([f"{title}: {steps} of {trial.tests_to_fix}", *(flag for flag, holds in flags.items() if holds)])
        + "."
    )


def _seconds(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"{seconds:,.1f} s"
