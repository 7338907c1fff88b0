"""What the wiki says in the middle of a session: to the agent, the fix for an error; to the user, a new rule."""

import os
import re
from contextlib import suppress
from pathlib import Path

from compact.files import delete_older_files, owner_only, private_dir
from compact.hooks.entry import Payload
from compact.locations import state_dir

_MOST_HINTS = 5
_KEPT_SECONDS = 30 * 86_400
# An error in what these print is being read, not met.
_ONLY_READS = re.compile(r"\s*(?:cat|head|tail|sed|nl|grep|rg|git (?:log|show|diff|grep)|compact\S*) [^;&]*$")


def after_command(assistant: str, payload: Payload) -> Payload | None:
    """For a client that runs this after a shell command, and takes `additionalContext`."""
    given = payload.get("tool_input")
    command = str(given.get("command") or "") if isinstance(given, dict) else ""
    if not command or command.startswith("*** Begin Patch"):
        return None
    output = payload.get("error") or payload.get("tool_response")
    if isinstance(output, dict):
        output = "\n".join(map(str, output.values()))
    if not (note := _note(payload, command, str(output or ""))):
        return None
    return {"hookSpecificOutput": {"hookEventName": payload.get("hook_event_name"), "additionalContext": note}}


def command_failed(assistant: str, payload: Payload) -> Payload:
    """For our own plugins."""
    return {"note": _note(payload, "", str(payload.get("output") or ""))}


def new_rules(payload: Payload) -> str:
    """Those of this project that the user has not been told of."""
    from compact.hooks.start_settings import start_settings
    from compact.wiki import news
    from compact.wiki.places import wiki_folder

    cwd = payload.get("cwd")
    return "\n".join(news.take(wiki_folder(cwd, start_settings(cwd)["wiki_dir"]))) if isinstance(cwd, str) else ""


def noted_chars(session_id: str) -> int:
    """Of all the notes that the session was given. They count against the saving."""
    return sum(_given(session_id).values())


def _note(payload: Payload, command: str, output: str) -> str:
    from compact.hooks.sessions import text_field
    from compact.hooks.start_settings import start_settings
    from compact.wiki.hints import hint
    from compact.wiki.places import wiki_folder

    cwd, session_id = text_field(payload, "cwd"), text_field(payload, "session_id")
    settings, given = start_settings(cwd), _given(session_id)
    if not settings["gives_hints"] or len(given) >= _MOST_HINTS or _ONLY_READS.match(command):
        return ""
    if not (found := hint(wiki_folder(cwd, settings["wiki_dir"]), output, set(given))):
        return ""
    path, note = found
    delete_older_files(private_dir(_file(session_id).parent), _KEPT_SECONDS)
    with open(_file(session_id), "ab", opener=owner_only) as file:
        file.write(os.fsencode(f"{len(note)} {path}\n"))
    return note


def _given(session_id: str) -> dict[str, int]:
    with suppress(OSError, ValueError):
        lines = (line.partition(" ") for line in os.fsdecode(_file(session_id).read_bytes()).splitlines())
        return {path: int(chars) for chars, _, path in lines}
    return {}


def _file(session_id: str) -> Path:
    return state_dir() / "hinted-1" / re.sub(r"[^\w-]", "_", session_id)[:100]
