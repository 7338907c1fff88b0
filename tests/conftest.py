"""Every test runs in an emptied environment with a scratch home, so none can reach a real assistant."""

import gc
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from compact import system
from tests.rigs import clients

SHARED = Path(__file__).resolve().parents[2] / "shared"
KEPT_VARIABLES = ("PATH", "CI", "PYTEST_CURRENT_TEST", "PYTHONUTF8")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Containers often turn this off, and every run then compiles the tests and the package again.
sys.dont_write_bytecode = False


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="Leave out tests that are marked slow, read the corpus or start an assistant.",
    )


def pytest_configure(config):
    clients.is_quick_run = config.getoption("quick")
    if clients.is_quick_run:
        settings.register_profile("fewer", settings.get_profile("seeded"), max_examples=15)
        settings.load_profile("fewer")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=list(filter(_is_slow, items)))
        items[:] = [item for item in items if not _is_slow(item)]
    # A long file that started last would leave the other workers idle.
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


def pytest_collection_finish():
    # The collector would otherwise go through every imported module again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def _is_slow(item):
    return item.get_closest_marker("slow") or "shared" in item.fixturenames


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    variables = system.scratch_variables(folder, tmp_path) if system.IS_WINDOWS else {"HOME": str(folder)}
    for name in set(os.environ).difference(KEPT_VARIABLES):
        monkeypatch.delenv(name)
    folder.mkdir(exist_ok=True)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COMPACT_HOME", str(tmp_path / "compact"))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("NODE_COMPILE_CACHE", str(clients.CLIENTS / "compile-cache"))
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
