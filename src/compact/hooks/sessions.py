"""The start and the end of a session, for any assistant that sends `session_id`, `transcript_path` and `cwd`."""

import sys
from pathlib import Path

from compact import system
from compact.errors import CompactError
from compact.hooks.entry import Payload


def text_field(payload: Payload, name: str) -> str:
    value = payload.get(name)
    if not isinstance(value, str) or not value:
        raise CompactError(f"The input has no {name}.")
    return value


def count_field(payload: Payload, name: str) -> int:
    value = payload.get(name)
    return value if isinstance(value, int) and value > 0 else 0


def project_brief(cwd: str, session_id: str = "") -> str:
    """What the project's wiki has to tell an agent, unless that is turned off."""
    from compact.hooks.start_settings import start_settings
    from compact.wiki.brief import brief
    from compact.wiki.places import wiki_folder

    settings = start_settings(cwd)
    return brief(wiki_folder(cwd, settings["wiki_dir"]), session_id) if settings["gives_brief"] else ""


def agent_notes(cwd: str, session_id: str = "") -> str:
    """The policy's instructions, and the brief."""
    from compact.hooks.start_settings import start_settings

    guidance, brief = start_settings(cwd)["guidance"], project_brief(cwd, session_id)
    return f"{guidance['instructions']}\n\n{brief}".strip() if guidance else brief


def session_start(assistant: str, payload: Payload) -> Payload | None:
    """A resumed session gets no second brief: its history holds the first."""
    if payload.get("source") in ("resume", "fork"):
        return None
    if not (notes := project_brief(text_field(payload, "cwd"), str(payload.get("session_id")))):
        return None
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": notes}}


def session_end(assistant: str, payload: Payload) -> None:
    """The client allows about a second and still has the session open, so a worker does the rest."""
    path = Path(text_field(payload, "transcript_path")).absolute()
    if path.is_file():
        hand_off(assistant, text_field(payload, "session_id"), str(path))


def hand_off(assistant: str, session_id: str, path: str, *, has_ended: bool = True) -> None:
    """Starts the worker that takes a session over its boundary. `path` is the file or database that holds it.

    For a session that has not ended, it only updates the wiki.
    """
    start_worker("ended" if has_ended else "learn", assistant, session_id, path)


def start_worker(*arguments: str) -> None:
    import subprocess

    subprocess.Popen(
        [sys.executable, "-P", "-m", "compact.hooks.worker", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **system.detached(),
    )
