"""The home and state that `write_release.py` saved, after an upgrade in place to the program under test."""

import json
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

from tests.hooks.sessions import wait_for_workers

ROOT = Path("/tmp/compact-released")


@pytest.fixture
def released(home, monkeypatch):
    """What the release knew and printed. Hashes of paths name its wikis and receipts, so the place is fixed."""
    if sys.platform != "linux":
        pytest.skip("the files were written on Linux, and name its /tmp")
    with FileLock(ROOT.with_suffix(".lock")):
        shutil.rmtree(ROOT, ignore_errors=True)
        ROOT.mkdir(0o700)
        with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
            archive.extractall(ROOT, filter="data")
        for folder in ("bin", "home/project/.git"):
            (ROOT / folder).mkdir(parents=True)
        (ROOT / "bin/python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        (ROOT / "bin/python").chmod(0o700)
        monkeypatch.setenv("HOME", str(ROOT / "home"))
        monkeypatch.setenv("COMPACT_HOME", str(ROOT / "state"))
        monkeypatch.chdir(ROOT / "home/project")
        yield json.loads((ROOT / "facts.json").read_bytes())
        wait_for_workers(ROOT)
        monkeypatch.chdir(home)
        shutil.rmtree(ROOT)
