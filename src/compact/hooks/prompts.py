"""For a client that only runs commands as hooks: ours are picked out of its prompts, and our lines are shown."""

import re

from compact.cutting import inbox
from compact.hooks.entry import Payload
from compact.hooks.sessions import text_field
from compact.hooks.wiki_notes import new_rules

_COMMAND = re.compile(r"\s*/?compact:([a-z]+)(?:\s+(.*))?", re.DOTALL)


def answer_command(assistant: str, payload: Payload) -> Payload | None:
    """If the prompt is a command, the client shows the answer and calls no model."""
    if not (found := _COMMAND.fullmatch(str(payload.get("prompt")))):
        return None
    from compact.history.sessions import Session
    from compact.hooks.commands import answer

    path = payload.get("transcript_path") or ""
    session = Session(assistant, text_field(payload, "session_id"), str(path), cwd=text_field(payload, "cwd"))
    return {"decision": "block", "reason": answer(session, found[1], found[2] or "")}


def show_inbox(assistant: str, payload: Payload) -> Payload | None:
    lines = f"{inbox.take(assistant, text_field(payload, 'session_id'))}\n{new_rules(payload)}".strip()
    return {"systemMessage": f"compact: {lines}"} if lines else None


def before_prompt(assistant: str, payload: Payload) -> Payload | None:
    return answer_command(assistant, payload) or show_inbox(assistant, payload)
