"""Makes a transition's folder from two releases. It appears whole or not at all."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from compact.bench import stored
from compact.bench.git import SUBMODULE_MODE, Repository, Store
from compact.bench.leaks import Way, ways_to_the_answer
from compact.bench.requests import find_requests, side_of
from compact.bench.sandbox import Access, open_sandbox
from compact.bench.scoring import REPORT_PLACEHOLDER, Scorer
from compact.bench.transition import Expectations, Layout, Manifest, Release, Suite
from compact.errors import CompactError
from compact.files import private_dir, replace_file

RUNS_PER_RELEASE = 2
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
            manifest = replace(manifest, expected=_expectations(Scorer(store, manifest, sandbox), manifest, tell))
        ways = ways_to_the_answer(store, manifest, sandbox)
        stored.save(layout.requests, requests)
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


def _expectations(scorer: Scorer, manifest: Manifest, tell: Callable[[str], None]) -> Expectations:
    """A test counts only if it does the same in every run."""
    base, target = manifest.base, manifest.target
    after = []
    for number in range(1, RUNS_PER_RELEASE + 1):
        tell(f"Running the target's tests on the target ({number} of {RUNS_PER_RELEASE})")
        after.append(run := scorer.run(target.tree))
        if not run.outcomes:
            cure = f"Put {REPORT_PLACEHOLDER} where it takes the report's path, or name its reports with --junit."
            raise CompactError(f"The test command wrote no JUnit XML with a test in it. {cure} {_said(run.output)}")
        if not run.passed:
            cure = "Install what the tests need. The sandbox shows more with --share, and passes variables with --env."
            raise CompactError(f"No test passes on the target. {cure} {_said(run.output)}")
    before = []
    for number in range(1, RUNS_PER_RELEASE + 1):
        tell(f"Running the target's tests on the base ({number} of {RUNS_PER_RELEASE})")
        before.append(scorer.run(scorer.graft.onto(base.tree)).passed)

    passing = set.intersection(*(run.passed for run in after))
    to_fix, to_keep = passing.difference(*before), passing.intersection(*before)
    if not to_fix:
        raise CompactError(
            f"No test goes from failing to passing, so there is nothing to score ({len(to_keep):,} pass on both "
            "releases). If that is unexpected, the command may be testing an installed copy of the project."
        )
    left_out = {name for run in after for name in run.outcomes} - to_fix - to_keep
    expected = Expectations(*(tuple(sorted(names)) for names in (to_fix, to_keep, left_out)))
    tell("Scoring the target as if an agent had written it")
    verdict = scorer.verdict(target.tree, expected)
    if failing := [*verdict.unfixed, *verdict.broken]:
        raise CompactError(
            f"The target itself does not score 100%. Deselect these flaky tests: {', '.join(failing[:10])}."
        )
    return expected


def _said(output: str) -> str:
    return f"It printed:\n\n{output}" if output else "It printed nothing."
