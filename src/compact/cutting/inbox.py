"""Lines for the user about a session whose assistant cannot be reached now. Its next hook shows them, once."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from compact.files import delete_older_files, owner_only, private_dir
from compact.locations import heard_file, state_dir

_KEPT_SECONDS = 90 * 86_400


def post(assistant: str, session_id: str, line: str) -> None:
    """Nothing is kept for an assistant that has never called a hook."""
    if line and heard_file(assistant).exists():
        with suppress(OSError):
            path = inbox_file(assistant, session_id)
            delete_older_files(private_dir(path.parent), _KEPT_SECONDS)
            with open(path, "a", encoding="utf-8", errors="replace", opener=owner_only) as file:
                print(line, file=file)


def take(assistant: str, session_id: str) -> str:
    with suppress(OSError):
        path = inbox_file(assistant, session_id)
        text = path.read_text("utf-8", errors="replace")
        path.unlink()
        return text.strip()
    return ""


def inbox_file(assistant: str, session_id: str) -> Path:
    return state_dir() / "inbox" / assistant / f"{quote(session_id, safe='')}.txt"
