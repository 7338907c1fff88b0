"""The saved start of a paired continuation: the agent's tree and its assistant's home, conversation included."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from compact.bench.transition import TransitionFolder
from compact.bench.trials import Trial
from compact.errors import CompactError
from compact.files import private_dir

_PARTS = ("home", "project")


def save_start(stage: Path, layout: TransitionFolder, start: Trial, secrets: Sequence[str]) -> None:
    def copy(source: str, target: str) -> None:
        if not Path(source).is_file():  # A socket or a pipe.
            return
        content = Path(source).read_bytes()
        for secret in map(str.encode, secrets):
            content = content.replace(secret, b"x" * len(secret))
        Path(target).write_bytes(content)
        shutil.copystat(source, target)

    folder = private_dir(layout.starts / start.attempt)
    # The agent could have made either a link to anything.
    for part in (stage / name for name in _PARTS if not (stage / name).is_symlink()):
        shutil.copytree(part, folder / part.name, symlinks=True, copy_function=copy)


def restore_start(layout: TransitionFolder, start: Trial, stage: Path) -> None:
    for name in _PARTS:
        shutil.copytree(layout.starts / start.attempt / name, stage / name, symlinks=True, dirs_exist_ok=True)


def check_start(layout: TransitionFolder, start: Trial) -> None:
    if not all((layout.starts / start.attempt / name).is_dir() for name in _PARTS):
        raise CompactError(
            f"The conversation to go on from is not in {layout.starts / start.attempt}. Copy it from the machine that "
            f"made it, or move {layout.trials} away and start again."
        )
