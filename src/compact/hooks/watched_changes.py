"""A plugin asks us only from a size on. So that a change reaches the next call, it also watches files and the model."""

from contextlib import suppress
from pathlib import Path

from compact.history.steps import History
from compact.locations import PROJECT_FILE, config_file, controls_file, project_root, undo_file


def stamps(cwd: str) -> dict[str, float]:
    """When each was last written, in milliseconds, or 0. Taken before they are read, so that no change is missed."""
    paths = config_file(), project_root(Path(cwd)) / PROJECT_FILE, controls_file(), undo_file()
    return {str(path): _written_at(path) for path in paths}


def switched_model(history: History, model: str, last_model: str = "") -> str:
    """The model of the next call if it is another than the last call's, else nothing.

    `last_model` is as the client named it. Without that, the transcript may have a longer or shorter name for it.
    """
    # Claude Code marks the large window as "model[1m]".
    name, last, stored = (each.partition("[")[0] for each in (model, last_model, history.model))
    is_same = name == last if last else name in stored or stored in name
    return "" if is_same else name


def _written_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime_ns / 1e6
    return 0
