"""Tells that a wiki has nothing new to learn without loading the adapters and the ledger."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from compact.files import replace_file
from compact.wiki.places import cache_dir

_FILE_NAME = "caught-up-1"
_WORTH_IT_FROM_FILES = 500
_TRUSTED_SECONDS = 300
"""The first transcript of an assistant that was not used before is in no folder that we know."""


def note(folder: Path, transcripts: Iterable[str], since: float) -> None:
    """The wiki has learned all that these files held at that time."""
    files = sorted(transcripts)
    if len(files) >= _WORTH_IT_FROM_FILES:
        parents = {os.path.dirname(file) for file in files}  # noqa: PTH120 (pathlib costs more than the call)
        folders = {str(above) for parent in map(Path, parents) for above in (parent, *parent.parents[:3])}
        paths = [*files, *(f"{file}-wal" for file in files if file.endswith(".db")), *sorted(folders), str(folder)]
        times = _times(paths)
        with suppress(OSError):
            if max(times[: len(files)]) < since * 1e9:
                replace_file(cache_dir(folder) / _FILE_NAME, os.fsencode("\0".join([_digest(times), *paths])))


def is_fresh(folder: Path) -> bool:
    file = cache_dir(folder) / _FILE_NAME
    with suppress(OSError):
        if 0 <= time.time() - file.stat().st_mtime < _TRUSTED_SECONDS:
            digest, *paths = os.fsdecode(file.read_bytes()).split("\0")
            return digest == _digest(_times(paths))
    return False


def _times(paths: list[str]) -> list[int]:
    times = []
    for path in paths:
        try:
            times.append(os.stat(path).st_mtime_ns)  # noqa: PTH116
        except OSError:
            times.append(0)
    return times


def _digest(times: list[int]) -> str:
    return blake2b(str(times).encode()).hexdigest()
