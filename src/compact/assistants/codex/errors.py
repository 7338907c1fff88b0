"""A failed call is recorded in the event that ends its turn."""

from pathlib import Path

from compact.assistants.since_cut import records_since


def error_since(path: Path, cut_id: str) -> str:
    for record in records_since(path, cut_id, b'"task_complete"'):
        match record:
            case {"payload": {"error": {"message": str(words)}}}:
                # Codex passes the body of a 400 on as it is, and puts every other error in words of its own.
                return f"400 {words}" if words.startswith("{") else words
        break
    return ""
