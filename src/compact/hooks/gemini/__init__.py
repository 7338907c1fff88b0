"""The brief comes with the first prompt, not from SessionStart.

That hook's text goes in front of the prompt, and a resume leaves out any message that starts with a hook's text.
"""

from pathlib import Path

from compact.hooks.entry import Handler, Payload
from compact.hooks.prompts import before_prompt
from compact.hooks.sessions import project_brief, session_end, text_field
from compact.hooks.wiki_notes import after_command

_FIRST_REPLY_WITHIN_BYTES = 2**20


def before_agent(assistant: str, payload: Payload) -> Payload | None:
    answer = before_prompt(assistant, payload) or {}
    return (answer if "decision" in answer else answer | (_brief(payload) or {})) or None


def _brief(payload: Payload) -> Payload | None:
    with Path(text_field(payload, "transcript_path")).open("rb") as transcript:
        head = transcript.read(_FIRST_REPLY_WITHIN_BYTES)
    has_begun = b'"type":"gemini"' in head or b"<hook_context>" in head or len(head) == _FIRST_REPLY_WITHIN_BYTES
    if has_begun or not (notes := project_brief(text_field(payload, "cwd"))):
        return None
    return {"hookSpecificOutput": {"hookEventName": "BeforeAgent", "additionalContext": notes}}


EVENTS: dict[str, Handler] = {"before-agent": before_agent, "after-tool": after_command, "session-end": session_end}
