"""Claude Code lists each of its running processes in `sessions/<pid>.json`."""

import os
import re
from pathlib import Path

import msgspec

from compact.history.sessions import Session

_OLDEST_SEEN_TO_LIST = (2, 1, 200)


class _Process(msgspec.Struct, rename="camel"):
    pid: int
    session_id: str = ""


def has_open_client(registries: list[Path], session: Session) -> bool | None:
    """None if the session is not listed, but its client may be too old to list it."""
    entries = filter(os.path.isfile, (entry for registry in registries for entry in registry.glob("*.json")))
    if any(_holds(entry, session.parent_id or session.id) for entry in entries):
        return True
    version = tuple(map(int, re.findall(r"\d{1,9}", session.version)))
    return False if version >= _OLDEST_SEEN_TO_LIST else None


def _holds(entry: Path, session_id: str) -> bool:
    try:
        process = msgspec.json.decode(entry.read_bytes(), type=_Process)
        written_at = entry.stat().st_mtime
    except (OSError, ValueError):
        return False
    return process.session_id == session_id and _has_run_since(process.pid, written_at)


def _has_run_since(pid: int, at: float) -> bool:
    """A killed client leaves its entry behind, and a younger process may have its pid by now."""
    import psutil

    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= at + 5
    except (psutil.NoSuchProcess, ValueError):
        return False
    except psutil.AccessDenied:
        return True
