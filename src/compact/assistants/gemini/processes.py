"""Gemini CLI takes no lock and keeps no file open, so only its process tells that a session may be loaded."""

import re
from pathlib import Path

from compact.assistants.gemini.records import project_of

_PROGRAM = re.compile(r"(^|[/\\])gemini(\.js|\.exe)?$|[/\\]gemini-cli[/\\]")
_RUNTIMES = ("node", "gemini", "bun", "MainThread")
_CLOCK_ERROR_SECONDS = 1


def has_open_client(transcript: Path) -> bool | None:
    """Whether a client in this project has run since the last write. One that loads a session writes to it."""
    import psutil

    project = project_of(transcript)
    if not project or not transcript.exists():
        return None
    written_at = transcript.stat().st_mtime
    for process in psutil.process_iter():
        try:
            if (
                process.name().startswith(_RUNTIMES)
                and Path(process.cwd()).samefile(project)
                and any(_PROGRAM.search(word) for word in process.cmdline()[:4])
                and process.create_time() <= written_at + _CLOCK_ERROR_SECONDS
            ):
                return True
        except (psutil.Error, OSError):
            continue
    return False
