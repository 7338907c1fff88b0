"""Joins an agent's source with the target's tests, so that no edit to a test or its configuration counts."""

import configparser
import io
import json
import re
import sys
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import tomlkit
from pathspec import PathSpec

from compact.bench.git import Entries, TreeEntry, TreeStore
from compact.bench.transition import Suite

_TEST_PATHS = """
    test/ tests/ /testing/ /spec/ __tests__/ __mocks__/ __snapshots__/ testdata/
    test_*.py *_test.py tests.py /test.py *_test.go *_test.rb *_spec.rb *_test.c* *.test.* *.spec.*
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc
    sitecustomize.py usercustomize.py sitecustomize/ usercustomize/ *.pth *.pyc *.egg-info/ *.dist-info/
    jest.config.* jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.* .mocharc.* karma.conf.*
    phpunit.xml* .rspec nextest.toml .npmrc
"""
_RUNNER_FILES = {
    "make": "Makefile makefile GNUmakefile *.mk",
    "just": "justfile .justfile",
    "rake": "Rakefile",
    "mvnw?": "pom.xml .mvn/",
    "gradlew?": "*.gradle *.gradle.kts",
}
"""A command that starts with one of these takes the rest of its instructions from these files."""
_SCRIPT_OR_CONFIG = re.compile(
    r"""(?:^|[;&|(]|\b(?:sh|bash|python[\d.]*|node|ruby|perl)\s|\s(?:-c|--config)\b|\s(?=\./))[\s='"]*(?=([\w./-]+))"""
)
"""Other files that a command names may be source, such as those that it compiles."""
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py", *sys.stdlib_module_names}
_PYPROJECT_KEYS = ("tool.pytest", "tool.coverage", "tool.tox", "tool.hatch.envs", "project.entry-points.pytest11")
_PACKAGE_KEYS = ("scripts", "jest", "jest-junit", "mocha", "ava", "vitest")
_SETUP_SECTIONS = ("tool:pytest", "pytest", "coverage:", "tox:", "testenv")

_Table = dict[str, Any]


class _Shared(NamedTuple):
    """A kind of file that configures both the project and its tests."""

    parse: Callable[[str], _Table]
    write: Callable[[_Table], str]
    is_for_tests: Callable[[str], bool]
    """Takes a dotted key."""


def _parse_ini(text: str) -> _Table:
    parser = configparser.RawConfigParser(default_section="\0")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _write_ini(table: _Table) -> str:
    parser, text = configparser.RawConfigParser(default_section="\0"), io.StringIO()
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_dict(table)
    parser.write(text)
    return text.getvalue()


_SHARED = {
    "pyproject.toml": _Shared(tomllib.loads, tomlkit.dumps, _PYPROJECT_KEYS.__contains__),
    "package.json": _Shared(json.loads, json.dumps, _PACKAGE_KEYS.__contains__),
    "setup.cfg": _Shared(_parse_ini, _write_ini, lambda key: key.startswith(_SETUP_SECTIONS)),
}


class Graft:
    def __init__(self, store: TreeStore, base_tree: str, target_tree: str, suite: Suite) -> None:
        self._store = store
        self._base, self._target = store.entries(base_tree), store.entries(target_tree)
        self._named = {path.removeprefix("./") for path in _SCRIPT_OR_CONFIG.findall(suite.command)}
        programs = re.findall(r"\w+", suite.command)
        runners = [files for name, files in _RUNNER_FILES.items() if any(re.fullmatch(name, p) for p in programs)]
        self._patterns = PathSpec.from_lines("gitignore", [*" ".join([_TEST_PATHS, *runners]).split(), *suite.paths])
        self._modules = {_module_of(path) for path in (*self._base, *self._target)}

    def is_for_tests(self, path: str) -> bool:
        # On macOS, Conftest.py is conftest.py.
        for spelling in (path, path.lower()):
            if (verdict := self._patterns.check_file(spelling).include) is not None:
                return verdict
        module = _module_of(path)
        shadows_runner = module in _RUNNER_MODULES and module not in self._modules
        return shadows_runner or (path in self._named and path not in _SHARED)

    def onto(self, tree: str) -> str:
        """The tree to run the hidden tests in."""
        theirs = self._store.entries(tree)
        source = {path: entry for path, entry in theirs.items() if not self.is_for_tests(path)}
        for path in filter(_kind_of, {*theirs, *self._target}):
            if entry := self._with_test_settings(path, source.pop(path, None), self._target):
                source[path] = entry
        return self._store.tree_of(source | {p: entry for p, entry in self._target.items() if self.is_for_tests(p)})

    def ignored_edits(self, tree: str) -> list[str]:
        """The files in which the agent changed something that does not count."""
        theirs = self._store.entries(tree)
        changed = (path for path in sorted({*theirs, *self._base}) if theirs.get(path) != self._base.get(path))
        return [
            path
            for path in changed
            if self.is_for_tests(path)
            or (_kind_of(path) and self._with_test_settings(path, theirs.get(path), self._base) != theirs.get(path))
        ]

    def _with_test_settings(self, path: str, theirs: TreeEntry | None, release: Entries) -> TreeEntry | None:
        """Their file with the release's test settings. If theirs is gone or broken, the release's whole file."""
        kind, ours = _kind_of(path), release.get(path)
        if kind is None or theirs is None or theirs == ours or not theirs.is_file:
            return ours
        try:
            table, wanted = (kind.parse(self._text(entry)) if entry else {} for entry in (theirs, ours))
            merged = _merged(table, wanted, kind.is_for_tests)
            return theirs if merged == table else self._store.add_file(kind.write(merged).encode())
        except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
            return ours

    def _text(self, entry: TreeEntry) -> str:
        return self._store.content(entry).decode("utf-8-sig")


def _kind_of(path: str) -> _Shared | None:
    return _SHARED.get(PurePosixPath(path).name.lower())


def _module_of(path: str) -> str:
    """The top-level Python module that the file would be part of."""
    found = re.fullmatch(r"(?:src/)?(\w+)(?:/__init__|/__main__)?\.py", path)
    return found[1].lower() if found else ""


def _merged(theirs: _Table, ours: _Table, is_for_tests: Callable[[str], bool], prefix: str = "") -> _Table:
    merged = {}
    for key, value in (ours | theirs).items():
        if is_for_tests(prefix + key):
            if key in ours:
                merged[key] = ours[key]
        elif isinstance(value, dict):
            own = ours[key] if isinstance(ours.get(key), dict) else {}
            if (inner := _merged(theirs.get(key, {}), own, is_for_tests, f"{prefix}{key}.")) or key in theirs:
                merged[key] = inner
        elif key in theirs:
            merged[key] = value
    return merged
