"""A plugin asks us only from a size on. So that a change reaches the next call, it also watches these files."""

from contextlib import suppress
from pathlib import Path

from compact.locations import PROJECT_FILE, config_file, controls_file, project_root, undo_file


def stamps(cwd: str) -> dict[str, float]:
    """When each was last written, in milliseconds, or 0. Taken before they are read, so that no change is missed."""
    paths = config_file(), project_root(Path(cwd)) / PROJECT_FILE, controls_file(), undo_file()
    return {str(path): _written_at(path) for path in paths}


def _written_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime_ns / 1e6
    return 0
