"""The events of `compact hook codex`."""

from compact.hooks.entry import Handler
from compact.hooks.sessions import session_end, session_start

EVENTS: dict[str, Handler] = {"session-start": session_start, "session-end": session_end}
