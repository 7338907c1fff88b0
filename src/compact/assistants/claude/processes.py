"""Claude Code lists each of its running processes in `sessions/<pid>.json`."""

import calendar
import os
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from compact.history.sessions import Session

_OLDEST_SEEN_TO_LIST = (2, 1, 200)
_FILETIME_UNITS, _FILETIME_AT_1970 = 10**7, 11_644_473_600
_SAME_START_SECONDS = 2


class _Process(msgspec.Struct, rename="camel"):
    pid: int
    session_id: str = ""
    proc_start: str | int | None = None
    proc_start_ft: str | int | None = None


def has_open_client(registries: list[Path], session: Session) -> bool | None:
    """None if the session is not listed, but its client may be too old to list it."""
    entries = filter(os.path.isfile, (entry for registry in registries for entry in registry.glob("*.json")))
    if any(_holds(entry, session.parent_id or session.id) for entry in entries):
        return True
    return False if version_of(session) >= _OLDEST_SEEN_TO_LIST else None


def version_of(session: Session) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", session.version)))


def _holds(entry: Path, session_id: str) -> bool:
    try:
        listed = msgspec.json.decode(entry.read_bytes(), type=_Process)
    except (OSError, ValueError):
        return False
    return listed.session_id == session_id and _is_running(listed)


def _is_running(listed: _Process) -> bool:
    """A killed client leaves its entry behind, and a younger process may have its pid by now."""
    import psutil

    try:
        process = psutil.Process(listed.pid)
        recorded = str(listed.proc_start_ft or listed.proc_start or "")
        return process.status() != psutil.STATUS_ZOMBIE and _may_be_start(recorded, listed.pid, process.create_time())
    except (psutil.NoSuchProcess, ValueError):
        return False
    except psutil.AccessDenied:
        return True


def _may_be_start(recorded: str, pid: int, started_at: float) -> bool:
    """The client records what the system keeps, so setting the clock changes neither. In doubt it is the same."""
    if re.fullmatch(r"[0-9]{18}", recorded):
        # Windows: a FILETIME.
        return abs(int(recorded) / _FILETIME_UNITS - _FILETIME_AT_1970 - started_at) < _SAME_START_SECONDS
    with suppress(OSError, ValueError, IndexError):
        if recorded.isdigit():
            # Linux: clock ticks since the boot.
            return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19] == recorded.encode()
        # macOS: as `ps -o lstart` prints it, without a time zone.
        printed = time.strptime(recorded.strip(), "%a %b %d %H:%M:%S %Y")
        return any(
            abs(at - started_at) < _SAME_START_SECONDS for at in (calendar.timegm(printed), time.mktime(printed))
        )
    return True
