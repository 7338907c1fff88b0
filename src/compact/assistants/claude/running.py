"""Claude Code lists each of its running processes in `sessions/<pid>.json`."""

from pathlib import Path

import msgspec


class _Process(msgspec.Struct, rename="camel"):
    pid: int
    session_id: str = ""


def has_open_client(registry: Path, session_id: str) -> bool | None:
    """None where the client keeps no such list, as old versions do not."""
    if not registry.is_dir():
        return None
    return any(_holds(entry, session_id) for entry in registry.glob("*.json"))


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
