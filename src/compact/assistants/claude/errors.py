"""A failed call is recorded as an answer that the client wrote itself."""

from pathlib import Path

from compact.assistants.since_cut import records_since


def error_since(path: Path, cut_id: str) -> str:
    for record in records_since(path, cut_id, b'"isApiErrorMessage":true'):
        match record:
            case {"apiErrorStatus": int(status), "message": {"content": [{"text": str(words)}]}}:
                return words if str(status) in words else f"{status} {words}"
        break
    return ""
