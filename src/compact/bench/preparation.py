"""Makes a transition's folder from two releases. It appears whole or not at all."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from compact.bench import stored
from compact.bench.expectations import measured
from compact.bench.generated import generated_files
from compact.bench.git import SUBMODULE_MODE, Repository, TreeStore
from compact.bench.hidden_tests import Graft
from compact.bench.leaks import Way, ways_to_the_answer
from compact.bench.new_names import interface, new_names, unrequested
from compact.bench.requests import find_requests, side_of
from compact.bench.sandbox import Access, open_sandbox
from compact.bench.transition import Manifest, Release, Requests, Suite, TransitionFolder
from compact.errors import CompactError
from compact.files import private_dir, replace_file

NO_TEST_COMMAND = "To score trials, prepare it with a test command, such as --test-command 'python -m pytest'."


class Prepared(Struct, frozen=True):
    manifest: Manifest
    changelog: str
    """Its path, or `requests.FROM_COMMITS`."""
    requests: list[str]
    generated: list[str]
    interface: list[str]
    """The names that the tests use and no request gave. The first request now gives them."""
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
    generated: Sequence[str] = (),
    given: Sequence[str] = (),
) -> Prepared:
    """`refs` are the base's and the target's. Requests that are `given` take the place of the repository's."""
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
    files = generated_files(repository, [side.entries for side in sides], sides[0].version, generated)
    name = f"{Path(places[0]).name.removesuffix('.git')} {base.ref[:40]}..{target.ref[:40]}"

    layout = TransitionFolder(private_dir(out.with_name(f".{out.name}.{os.urandom(4).hex()}.tmp")))
    try:
        store = TreeStore.holding(layout.store.folder, repository, base.tree, target.tree)
        base, target = (_with_files(store, release, files) for release in (base, target))
        graft, at_target = Graft(store, base.tree, target.tree, suite), store.entries(target.tree)
        if not (requests := [*given]):
            changelog, requests = find_requests(repository, sides[0], sides[1], changelog, graft.is_for_tests)
        names = new_names(store, store.entries(base.tree), at_target, graft.is_for_tests)
        if unknown := unrequested(names, requests):
            requests[0] += f"\n\n{interface(store, at_target, unknown)}"
        manifest = Manifest(name=name, repository=places, base=base, target=target, suite=suite, new_names=tuple(names))
        TreeStore.holding(layout.workspace, store, base.tree).begin_at(base.tree)
        replace_file(layout.hidden / "target.patch", store.patch(base.tree, target.tree))
        sandbox = open_sandbox(access, [layout.folder, *map(Path, places)], suite.command)
        if suite.command:
            manifest = measured(store, manifest, sandbox, unknown, tell)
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
    signatures = [f"{new.module}.{new.name}".rstrip(".") for new in unknown]
    return Prepared(
        manifest, changelog, requests, [*files], signatures, ways, [text for text in warnings if warnings[text]]
    )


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


def _with_files(store: TreeStore, release: Release, files: dict[str, bytes]) -> Release:
    if not files:
        return release
    added = {path: store.add_file(content) for path, content in files.items()}
    return replace(release, tree=store.tree_of(added | store.entries(release.tree)))
