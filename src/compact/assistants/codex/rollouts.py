"""Where a thread's files are. Codex calls each a rollout: `rollout-<time>-<thread id>[_<rollout id>].jsonl[.zst]`.

A revert starts a new rollout of the same thread. That, and a fork, may begin with a pointer into an earlier one.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compact.errors import CompactError

FOLDERS = ("sessions", "archived_sessions")

_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NAME = re.compile(rf"rollout-.*?({_UUID})(?:_({_UUID}))?\.jsonl(?:\.zst)?")


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def home_of(path: Path) -> Path | None:
    """The Codex home that a rollout lies in. None for a copy that lies elsewhere."""
    folder = next((folder for folder in path.absolute().parents[:4] if folder.name in FOLDERS), None)
    return folder.parent if folder and _NAME.fullmatch(path.name) else None


def thread_id_of(path: Path) -> str:
    named = _NAME.fullmatch(path.name)
    return named[1] if named else path.name.partition(".")[0]


def rollout_id_of(path: Path) -> str:
    named = _NAME.fullmatch(path.name)
    return (named[2] or named[1]) if named else ""


def rollouts_of_thread(path: Path) -> list[Path]:
    """Oldest first, wherever archiving or compression has put them since `path` was seen."""
    thread_id = thread_id_of(path)
    found = [other for other in _neighbours(path, thread_id) if thread_id_of(other) == thread_id]
    # Later rollout ids are time-ordered. Of copies of one rollout, the file that was asked for counts.
    by_id = {rollout_id_of(other): other for other in [*found, *filter(Path.exists, [path])]}
    return [by_id[key] for key in sorted(by_id, key=lambda key: (key != thread_id, key))] or [path]


def find_rollout(rollout_id: str, near: Path) -> Path | None:
    return next((path for path in reversed(_neighbours(near, rollout_id)) if rollout_id_of(path) == rollout_id), None)


def is_compressed(path: Path) -> bool:
    return path.suffix == ".zst"


@contextmanager
def uncompressed(path: Path) -> Iterator[Path]:
    """The file itself, or a private and temporary plain copy. Byte offsets always count plain bytes."""
    if not is_compressed(path):
        yield path
        return
    import tempfile

    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    with tempfile.TemporaryDirectory(prefix="compact-") as folder:
        copy = Path(folder, path.stem)
        try:
            with zstd.open(path) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
        except (zstd.ZstdError, EOFError) as error:
            raise CompactError(f"Cannot decompress {path}: {error}.") from error
        yield copy


def _neighbours(path: Path, wanted_id: str) -> list[Path]:
    """Compressed files first, since a plain one beside it is the newer."""
    home = home_of(path)
    listings = [entry for name in FOLDERS for entry in os.walk(home / name)] if home else []
    listings = listings or [next(os.walk(path.parent), ("", [], []))]
    found = (Path(folder, n) for folder, _, names in listings for n in names if wanted_id in n and _NAME.fullmatch(n))
    return sorted(found, key=lambda other: (not is_compressed(other), other))
