"""Plain work on files. Our own state is readable by its owner only, and never half written."""

import os
import time
from contextlib import suppress
from pathlib import Path


def private_dir(folder: Path) -> Path:
    """Creates the folder, and each missing parent, for the owner alone."""
    if not folder.is_dir():
        private_dir(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def set_database_aside(path: Path) -> str:
    """Renames a damaged SQLite file and its journals, and gives the new name."""
    aside = f"{path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**6}"
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def replace_file(path: Path, data: bytes) -> None:
    draft = private_dir(path.parent) / f".{path.name}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "wb", opener=owner_only) as file:
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_holds(path: Path, text: str) -> bool:
    """Searched from its end, without being loaded. False if it is missing or empty."""
    import mmap

    with (
        suppress(FileNotFoundError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return data.rfind(text.encode()) >= 0
    return False


def delete_older_files(folder: Path, seconds: float) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - seconds:
                path.unlink()
