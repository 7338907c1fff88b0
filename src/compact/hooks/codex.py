"""The events of `compact hook codex`."""

from compact.hooks.entry import Handler
from compact.hooks.prompts import before_prompt, show_inbox
from compact.hooks.sessions import session_end, session_start
from compact.hooks.wiki_notes import after_command

EVENTS: dict[str, Handler] = {
    "session-start": session_start,
    "user-prompt-submit": before_prompt,
    "post-tool-use": after_command,
    "stop": show_inbox,
    "session-end": session_end,
}
