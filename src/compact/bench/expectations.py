"""Finds the tests that count: those that a release's work fixes, and those that it must not break."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from compact.bench.git import TreeStore
from compact.bench.new_names import with_definitions
from compact.bench.sandbox import Sandbox
from compact.bench.scores import REPORT_PLACEHOLDER, Scorer, SuiteRun
from compact.bench.transition import Expectations, Manifest, NewName
from compact.errors import CompactError
from compact.wording import counted

RUNS_PER_RELEASE = 2
_CHECKS_OF_THE_TARGET = 3
_SHORTEST_TIMEOUT_SECONDS = 120


def measured(
    store: TreeStore, manifest: Manifest, sandbox: Sandbox, unrequested: Sequence[NewName], tell: Callable[[str], None]
) -> Manifest:
    """With the tests that count, and the time that they may take."""
    after = list(_runs(Scorer(store, manifest, sandbox), manifest.target.tree, "target", tell))
    timeout_seconds = manifest.suite.timeout_seconds or round(max(10 * after[0].seconds, _SHORTEST_TIMEOUT_SECONDS))
    manifest = replace(manifest, suite=replace(manifest.suite, timeout_seconds=timeout_seconds))
    scorer = Scorer(store, manifest, sandbox)
    before = list(_runs(scorer, scorer.joined(manifest.base.tree), "base", tell))
    passing = set.intersection(*(run.passed for run in after))
    if errors := after[0].load_errors:
        tell(f"Some tests cannot be loaded on the target, and are left out: {'; '.join(errors)}")
    passing -= _old_but_unloaded(scorer, manifest, before, passing, tell)
    passing -= _fixed_by_private_names(store, scorer, manifest, unrequested, before, tell)
    for _ in range(_CHECKS_OF_THE_TARGET):
        expected = _expectations(before, passing, set().union(*(run.outcomes for run in after)))
        tell("Scoring the target as if an agent had written it")
        verdict = Scorer(store, manifest, sandbox).verdict(manifest.target.tree, expected)
        if not (flaky := [*verdict.unfixed, *verdict.broken]):
            return replace(manifest, expected=expected)
        tell(f"Leaving out {counted(len(flaky), 'flaky test')}: {', '.join(flaky[:5])}")
        passing.difference_update(flaky)
    raise CompactError("The target itself does not score 100%: other tests fail each time. Deselect the flaky ones.")


def _old_but_unloaded(
    scorer: Scorer, manifest: Manifest, before: list[SuiteRun], passing: set[str], tell: Callable[[str], None]
) -> set[str]:
    """Tests that the base passed in its own suite, and that now share a file with something that it cannot load."""
    if not (unloaded := passing.difference(*(run.outcomes for run in before))):
        return set()
    tell("Running the base's own tests")
    old = unloaded & scorer.passed(manifest.base.tree)
    if old:
        tell(f"Leaving out {counted(len(old), 'old test')} that the base passes, but cannot load in the target's files")
    if new := unloaded - old:
        cause = f" The error: {'; '.join(errors)}." if (errors := before[0].load_errors) else ""
        tell(
            f"{counted(len(new), 'test')} to fix cannot be loaded on the base, such as {min(new)}.{cause} "
            "If they need a name that no request gives, add it to one."
        )
    return old


def _fixed_by_private_names(
    store: TreeStore,
    scorer: Scorer,
    manifest: Manifest,
    unrequested: Sequence[NewName],
    before: list[SuiteRun],
    tell: Callable[[str], None],
) -> set[str]:
    """Tests that pass as soon as the base has the target's private helpers, with no request done."""
    if not (private := [new for new in unrequested if new.name.startswith("_")]):
        return set()
    names = ", ".join(new.name for new in private[:5])
    tell(f"Running the target's tests on the base with only {names} added")
    entries = with_definitions(store, store.entries(manifest.base.tree), store.entries(manifest.target.tree), private)
    fixed = scorer.passed(scorer.joined(store.tree_of(entries))).difference(*(run.passed for run in before))
    if fixed:
        tell(f"Leaving out {counted(len(fixed), 'test')} that {names} alone would fix")
    return fixed


def _runs(scorer: Scorer, tree: str, release: str, tell: Callable[[str], None]) -> Iterator[SuiteRun]:
    for number in range(1, RUNS_PER_RELEASE + 1):
        tell(f"Running the target's tests on the {release} ({number} of {RUNS_PER_RELEASE})")
        run = scorer.run(tree)
        if problem := _problem_with(run, release):
            said = f"It printed:\n\n{run.output}" if run.output else "It printed nothing."
            raise CompactError(f"{problem} {said}")
        yield run


def _problem_with(run: SuiteRun, release: str) -> str:
    if run.has_timed_out:
        return (
            f"The tests were stopped on the {release} after {run.seconds:.0f} s. If one hangs, give each a time limit "
            "(as pytest-timeout does) or deselect it. If they are only slow, raise --test-timeout."
        )
    if release == "base" or run.passed:
        return ""
    cure = (
        "Install what the tests need. --generated adds a file that a build writes, --share shows the sandbox another "
        "folder, and --env passes a variable."
    )
    if run.load_errors:
        return f"The tests cannot be loaded on the target: {'; '.join(run.load_errors)}. {cure}"
    if run.outcomes:
        return f"No test passes on the target. {cure}"
    return (
        f"The test command wrote no JUnit XML with a test in it. Unless it is pytest, put {REPORT_PLACEHOLDER} where "
        f"it takes the report's path, or name its reports with --junit. {cure}"
    )


def _expectations(before: list[SuiteRun], passing: set[str], every: set[str]) -> Expectations:
    """A test counts only if it does the same in every run."""
    at_base = [run.passed for run in before]
    to_fix, to_keep = passing.difference(*at_base), passing.intersection(*at_base)
    if not to_fix:
        raise CompactError(
            f"No test goes from failing to passing, so there is nothing to score ({len(to_keep):,} pass on both "
            "releases). If that is unexpected, the command may be testing an installed copy of the project."
        )
    left_out = every - to_fix - to_keep
    return Expectations(*(tuple(sorted(names)) for names in (to_fix, to_keep, left_out)))
