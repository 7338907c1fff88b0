"""Runs the program where the system really refuses it something. Nothing outside the test's processes changes."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from compact.locations import ledger_file
from tests.rigs.program import COMMAND


def run(*arguments, prefix=(), status=0):
    done = subprocess.run([*prefix, *COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def overwrite_ledger():
    with closing(sqlite3.connect(ledger_file())) as ledger:
        ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with ledger_file().open("r+b") as file:
        file.write(b"damage" * (ledger_file().stat().st_size // 6))


def bound_by_permissions():
    """A command's prefix. Root needs one, or it could write anywhere."""
    if os.geteuid():
        return []
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("root ignores permissions, and setpriv cannot take that away here")
    return prefix


@contextmanager
def namespace(setup, *arguments):
    """Gives the prefix that runs a command in a user and mount namespace prepared by a script, and its root."""
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("this needs Linux namespaces")
    command = ["unshare", "-Urm", "sh", "-c", f"{setup} && echo ready && read -r _", "sh", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"this system allows no such namespace: {holder.stderr.read().decode().strip()}")
        yield (
            ["nsenter", f"-t{holder.pid}", "-U", "-m", f"--wd={Path.cwd()}", "--preserve-credentials"],
            Path(f"/proc/{holder.pid}/root"),
        )


class SmallDisk:
    """Mounted on a folder for commands that start with `prefix`. The test reaches it as `folder`."""

    def __init__(self, prefix, folder):
        self.prefix, self.folder = prefix, folder

    def fill(self):
        with suppress(OSError), (self.folder / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(4_096)):
                pass

    def make_room(self):
        (self.folder / "filler").unlink()


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with namespace('mount -t tmpfs -o size=8m,mode=700 tmpfs "$1"', folder) as (prefix, root):
        yield SmallDisk(prefix, root / folder.relative_to("/"))
