"""A prepared release transition: its folder, and what was fixed before any run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from compact.bench import stored
from compact.bench.git import TreeStore
from compact.errors import CompactError
from compact.history.refs import digest


class Release(Struct, frozen=True):
    ref: str
    tree: str
    date: str


class Suite(Struct, frozen=True, kw_only=True):
    """How the project's tests are run, and which files are theirs."""

    command: str = ""
    reports: str = ""
    """A glob for the JUnit XML, where the command cannot be told where to write it."""
    timeout_seconds: Annotated[float, Meta(gt=0)] | None = None
    """Unset, `prepare` sets it from the time that the target's tests take."""
    paths: tuple[str, ...] = ()
    """In gitignore syntax, on top of the usual ones."""


class Expectations(Struct, frozen=True):
    to_fix: tuple[str, ...] = ()
    """Tests that fail on the base's source and pass on the target's."""
    to_keep: tuple[str, ...] = ()
    """Tests that pass on both."""
    left_out: tuple[str, ...] = ()
    """Tests that are flaky, or that the target itself does not pass."""


class NewName(Struct, frozen=True, order=True):
    """One that the target's tests use and the base lacks."""

    path: str
    module: str
    name: str
    """Empty for the module itself."""


class Requests(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    requests: list[str]


class Manifest(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    name: str
    repository: tuple[str, ...]
    """The folders that hold its files and its history, which the sandbox hides."""
    base: Release
    target: Release
    suite: Suite
    expected: Expectations = Expectations()
    new_names: tuple[NewName, ...] = ()


@dataclass(frozen=True)
class TransitionFolder:
    folder: Path

    @property
    def requests(self) -> Path:
        return self.folder / "requests.json"

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"

    @property
    def hidden(self) -> Path:
        return self.folder / "hidden"

    @property
    def manifest(self) -> Path:
        return self.hidden / "transition.json"

    @property
    def store(self) -> TreeStore:
        return TreeStore(self.hidden / "trees")

    @property
    def starts(self) -> Path:
        return self.hidden / "starts"

    @property
    def trials(self) -> Path:
        return self.folder / "trials"

    def neighbours(self) -> list[Path]:
        """The prepared folders beside it."""
        return [manifest.parents[1] for manifest in self.folder.parent.glob("*/hidden/transition.json")]


@dataclass(frozen=True)
class Transition:
    layout: TransitionFolder
    manifest: Manifest
    requests: tuple[str, ...]

    @property
    def id(self) -> str:
        """The same wherever and however these two releases are prepared."""
        return digest(self.manifest.base.tree, self.manifest.target.tree, digits=12)

    @property
    def task(self) -> str:
        """Changes with the requests or the tests that count."""
        expected = self.manifest.expected
        parts = (self.requests, expected.to_fix, expected.to_keep, self.manifest.suite.paths)
        return digest(msgspec.json.encode(parts).decode(), digits=12)


def open_transition(folder: Path) -> Transition:
    layout = TransitionFolder(folder.resolve())
    if not layout.manifest.is_file():
        raise CompactError(f"{folder} is not a prepared transition. Make one with: compact bench prepare")
    manifest = stored.load(layout.manifest, Manifest, "a transition's description")
    texts = _requests_in(layout.requests)
    if not (requests := tuple(text.strip().replace("\r\n", "\n") for text in texts if text.strip())):
        raise CompactError(f"{layout.requests} holds no request.")
    return Transition(layout, manifest, requests)


def _requests_in(path: Path) -> list[str]:
    """Someone who writes the file anew may leave out the version, or all but the list."""
    what = 'a JSON list of requests, such as {"version": 1, "requests": ["Add this", "Fix that"]}'
    found: Requests | list[str] = stored.load(path, Requests | list[str], what)
    return found.requests if isinstance(found, Requests) else found
