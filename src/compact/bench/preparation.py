"""Makes a transition's folder from two releases. It appears whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from compact.bench import stored
from compact.bench.git import SUBMODULE_MODE, Repository, Store
from compact.bench.leaks import Way, ways_to_the_answer
from compact.bench.requests import find_requests, side_of
from compact.bench.sandbox import Access, Sandbox, open_sandbox
from compact.bench.scores import REPORT_PLACEHOLDER, Scorer, SuiteRun
from compact.bench.transition import Expectations, Layout, Manifest, Release, Requests, Suite
from compact.errors import CompactError
from compact.files import private_dir, replace_file
from compact.wording import counted

RUNS_PER_RELEASE = 2
_CHECKS_OF_THE_TARGET = 3
_SHORTEST_TIMEOUT_SECONDS = 120
NO_TEST_COMMAND = "To score trials, prepare it with a test command, such as --test-command 'python -m pytest'."


class Prepared(Struct, frozen=True):
    manifest: Manifest
    changelog: str
    requests: list[str]
    ways: list[Way]
    warnings: list[str]


def prepare(
    source: Path,
    refs: tuple[str, str],
    out: Path,
    suite: Suite,
    changelog: str,
    access: Access,
    tell: Callable[[str], None],
) -> Prepared:
    """`refs` are the base's and the target's."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CompactError(f"{out} exists and is not an empty folder. Choose another, or delete it.")
    if (reports := PurePosixPath(suite.reports)).is_absolute() or ".." in reports.parts:
        raise CompactError("--junit takes a path inside the project, such as target/surefire-reports/*.xml.")
    repository = Repository(source.resolve())
    places = _places_of(repository)
    commits = [repository.commit_of(ref) for ref in refs]
    base, target = (_release(repository, ref, commit) for ref, commit in zip(refs, commits, strict=True))
    _check_order(repository, base, target, commits)
    sides = [side_of(repository, ref, commit) for ref, commit in zip(refs, commits, strict=True)]
    changelog, requests = find_requests(repository, sides[0], sides[1], changelog)
    name = f"{Path(places[0]).name.removesuffix('.git')} {base.ref[:40]}..{target.ref[:40]}"
    manifest = Manifest(name=name, repository=places, base=base, target=target, suite=suite)

    layout = Layout(private_dir(out.with_name(f".{out.name}.{os.urandom(4).hex()}.tmp")))
    try:
        store = Store.holding(layout.store.folder, repository, base.tree, target.tree)
        Store.holding(layout.workspace, repository, base.tree).begin_at(base.tree)
        replace_file(layout.hidden / "target.patch", store.patch(base.tree, target.tree))
        sandbox = open_sandbox(access, [layout.folder, *map(Path, places)], suite.command)
        if suite.command:
            manifest = _measured(store, manifest, sandbox, tell)
        ways = ways_to_the_answer(store, manifest, sandbox)
        stored.save(layout.requests, Requests(requests=requests))
        stored.save(layout.manifest, manifest)
        layout.folder.replace(out)
    finally:
        shutil.rmtree(layout.folder, ignore_errors=True)
    has_submodules = any(entry.mode == SUBMODULE_MODE for side in sides for entry in side.entries.values())
    warnings = {
        f"No tests were run, so nothing can be scored yet. {NO_TEST_COMMAND}": not suite.command,
        "Submodules are left empty, in the workspace and for the tests.": has_submodules,
        "No test passes on the base, perhaps because the target's tests cannot load there. "
        "Accuracy will then count old behaviour too, and regressions will not show.": (
            suite.command and not manifest.expected.to_keep
        ),
    }
    return Prepared(manifest, changelog, requests, ways, [text for text, applies in warnings.items() if applies])


def _places_of(repository: Repository) -> tuple[str, ...]:
    """Its own folder first, then that of its history and those of its other work trees."""
    history = (repository.folder / repository.line("rev-parse", "--git-common-dir")).resolve()
    top = repository.line("rev-parse", "--show-toplevel", check=False)
    listed = repository.line("worktree", "list", "--porcelain").splitlines()
    others = [line.removeprefix("worktree ") for line in listed if line.startswith("worktree ")]
    return tuple(dict.fromkeys(filter(None, (top, str(history), *others))))


def _release(repository: Repository, ref: str, commit: str) -> Release:
    tree, date = repository.line("log", "-1", "--no-show-signature", "--format=%T %cs", commit, "--").split()
    return Release(ref, tree, date)


def _check_order(repository: Repository, base: Release, target: Release, commits: list[str]) -> None:
    if base.tree == target.tree:
        raise CompactError(f"{base.ref} and {target.ref} have the same files, so there is nothing to do between them.")
    if repository.line("merge-base", *commits, check=False) == commits[1]:
        raise CompactError(f"{target.ref} comes before {base.ref}. Swap --base and --target.")


def _measured(store: Store, manifest: Manifest, sandbox: Sandbox, tell: Callable[[str], None]) -> Manifest:
    """With the tests that count, and the time that they may take."""
    after = list(_runs(Scorer(store, manifest, sandbox), manifest.target.tree, "target", tell))
    timeout_seconds = manifest.suite.timeout_seconds or round(max(10 * after[0].seconds, _SHORTEST_TIMEOUT_SECONDS))
    manifest = replace(manifest, suite=replace(manifest.suite, timeout_seconds=timeout_seconds))
    scorer = Scorer(store, manifest, sandbox)
    before = list(_runs(scorer, scorer.graft.onto(manifest.base.tree), "base", tell))
    passing = set.intersection(*(run.passed for run in after))
    for _ in range(_CHECKS_OF_THE_TARGET):
        expected = _expectations(before, passing, set().union(*(run.outcomes for run in after)))
        tell("Scoring the target as if an agent had written it")
        verdict = Scorer(store, manifest, sandbox).verdict(manifest.target.tree, expected)
        if not (flaky := [*verdict.unfixed, *verdict.broken]):
            if unloaded := set(expected.to_fix).difference(*(run.outcomes for run in before)):
                tell(
                    f"{len(unloaded):,} of {counted(len(expected.to_fix), 'test')} to fix cannot be loaded on the "
                    f"base, such as {min(unloaded)}. If they import a name that no request gives, add it to one."
                )
            return replace(manifest, expected=expected)
        tell(f"Leaving out {counted(len(flaky), 'flaky test')}: {', '.join(flaky[:5])}")
        passing.difference_update(flaky)
    raise CompactError("The target itself does not score 100%: other tests fail each time. Deselect the flaky ones.")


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
    cure = "Install what the tests need. The sandbox shows more with --share, and passes variables with --env."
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
