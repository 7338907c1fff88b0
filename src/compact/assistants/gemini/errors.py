"""A failed call leaves nothing in a headless session's transcript. The client writes a report, with the history."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from compact.history.cuts import mark

_REPORTS = "gemini-client-error-Turn.run-*.json"
_STATUS = re.compile(r'"code": ?(\d{3})\b')


def error_since(path: Path, cut_id: str) -> str:
    """The folder may be shared, so only reports of the transcript's owner count. Their names end with their time."""
    for report in sorted(Path(tempfile.gettempdir()).glob(_REPORTS), reverse=True):
        with suppress(OSError, ValueError):
            if report.stat().st_uid == path.stat().st_uid and mark(cut_id).encode() in (data := report.read_bytes()):
                match msgspec.json.decode(data):
                    case {"error": {"message": str(words)}}:
                        return f"{found[1]} {words}" if (found := _STATUS.search(words)) else words
    return ""
