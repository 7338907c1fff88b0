"""Every test runs in an emptied environment with a scratch home, so none can reach a real assistant."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"
KEPT_VARIABLES = ("PATH", "CI", "PYTEST_CURRENT_TEST")

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in set(os.environ).difference(KEPT_VARIABLES):
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("COMPACT_HOME", str(tmp_path / "compact"))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture(scope="session")
def shared():
    """The published transcripts and the independent tools. Read only."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("the published corpus is not beside this checkout, in ../shared")
    return SHARED


@pytest.fixture
def corpus(shared, tmp_path):
    """A copy of the corpus that may be appended to."""
    copy = shutil.copytree(shared / "corpus", tmp_path / "corpus", copy_function=shutil.copyfile)
    for folder in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        folder.chmod(0o700)
    return copy
