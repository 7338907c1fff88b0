"""The events of `compact hook opencode`."""

from compact.hooks.entry import Payload
from compact.hooks.live.events import view_events
from compact.hooks.sessions import text_field


def _database(payload: Payload) -> str:
    from compact.assistants.opencode import database_of

    return str(database_of(text_field(payload, "session_id")))


EVENTS = view_events(_database)
