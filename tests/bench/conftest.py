import os
import shutil

import pytest

from compact.bench.sandbox import Access, open_sandbox
from tests.rigs import releases


@pytest.fixture(autouse=True)
def scratch(home, tmp_path, monkeypatch):
    """Where trials and test runs make their folders."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def first_prepared():
    return []


@pytest.fixture
def prepared(home, tmp_path, tmp_path_factory, first_prepared):
    """A copy of the made-up project's transition, as another machine would get it."""
    if not first_prepared:
        folder = tmp_path_factory.mktemp("prepared")
        releases.prepare(releases.repository(folder / "shop"), folder / "transition")
        first_prepared.append(folder / "transition")
    return shutil.copytree(first_prepared[0], tmp_path / "transition", symlinks=True)


@pytest.fixture
def bubblewrap():
    if lack := open_sandbox(Access(), [], "").lack:
        pytest.skip(lack)


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """Links a program into a folder at the front of the PATH."""
    folder = tmp_path / "programs"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return lambda name, target: (folder / name).symlink_to(target)
