"""The rules that were made from a session and that the user has not been told of yet."""

import os
from contextlib import suppress
from pathlib import Path

from compact.files import owner_only
from compact.wiki.places import cache_dir

_FILE_NAME = "untold-1.txt"
_MOST_TOLD = 5


def note_rule(folder: Path, finding_id: str, title: str) -> None:
    with open(cache_dir(folder) / _FILE_NAME, "a", encoding="utf-8", opener=owner_only) as file:
        file.write(f"New rule: “{title}” To take it back: compact wiki forget {finding_id}\n")


def take(folder: Path) -> list[str]:
    """Each line is given once, to whoever asks first."""
    taken = cache_dir(folder) / f"{_FILE_NAME}.{os.getpid()}"
    with suppress(OSError):
        (cache_dir(folder) / _FILE_NAME).rename(taken)
        lines = taken.read_text("utf-8", "replace").splitlines()
        taken.unlink()
        more = f"{len(lines) - _MOST_TOLD} more new rules: compact wiki list --label rule"
        return lines[:_MOST_TOLD] + [more] * (len(lines) > _MOST_TOLD)
    return []
