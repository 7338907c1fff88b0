"""The ways by which an agent could reach the answer without doing the work, and which of them are closed."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from compact.bench.git import TreeStore
from compact.bench.sandbox import Sandbox, scratch_folder
from compact.bench.transition import Manifest

_DECLARED_NAME = re.compile(r"""^\s*name\s*=\s*["']?([A-Za-z0-9][\w.-]*)""", re.MULTILINE)
_FIND_COPIES = """
import importlib.metadata, json, sys
copies = (copy for name in sys.argv[1:] for copy in importlib.metadata.distributions(name=name))
print(json.dumps([f"{copy.metadata['Name']} {copy.version} in {copy.locate_file('')}" for copy in copies]))
"""


class Way(Struct, frozen=True):
    name: str
    status: Literal["closed", "open", "partly closed", "unknown"]
    detail: str


def ways_to_the_answer(store: TreeStore, manifest: Manifest, sandbox: Sandbox) -> list[Way]:
    if sandbox.bubblewrap:
        files = Way("hidden tests", "closed", "The sandbox hides this folder and the repository from the agent.")
        caches = "Those in your home are hidden, unless a tool on your PATH holds them."
    else:
        files = Way("hidden tests", "open", f"The agent is not sent there, but could look: {sandbox.lack}.")
        caches = "The agent has an empty home, but could read the package caches in yours."
    if copies := sorted(set(_installed_copies(store, manifest, sandbox))):
        installed = Way("installed copies", "open", f"The agent can read {'; '.join(copies)}.")
    else:
        installed = Way("installed copies", "unknown", "No Python on the PATH has one. Nothing else was searched.")
    return [
        Way("git history", "closed", "The workspace has one commit, and only the base's objects."),
        files,
        Way("network", "open", "Web tools are off, but a shell command can download the target release."),
        installed,
        Way("caches", "partly closed" if sandbox.bubblewrap else "open", caches),
        Way("model's memory", "open", f"A model trained after {manifest.target.date} may know the target release."),
    ]


def _installed_copies(store: TreeStore, manifest: Manifest, sandbox: Sandbox) -> Iterator[str]:
    entries, names = store.entries(manifest.target.tree), {Path(manifest.repository[0]).name}
    for path in {"pyproject.toml", "setup.cfg", "setup.py"}.intersection(entries):
        names.update(_DECLARED_NAME.findall(store.content(entries[path]).decode(errors="replace"))[:1])
    named = re.findall(r"(?<!\S)/\S*/python[\d.]*(?!\S)", manifest.suite.command)
    with scratch_folder() as folder:
        for python in set(filter(None, map(shutil.which, ("python", "python3", *named)))):
            command = sandbox.around([python, "-c", _FIND_COPIES, *names], folder)
            with suppress(OSError, ValueError, subprocess.TimeoutExpired):
                found = subprocess.run(
                    command, cwd=folder, env=sandbox.environment(folder), capture_output=True, timeout=60
                )
                yield from json.loads(found.stdout)
