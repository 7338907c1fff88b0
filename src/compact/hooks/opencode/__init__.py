"""The events of `compact hook opencode`."""

from compact.hooks.entry import Handler, Payload
from compact.hooks.live.events import SHARED_EVENTS
from compact.hooks.sessions import hand_off, text_field


def before_call(assistant: str, payload: Payload) -> Payload:
    from compact.hooks.live import views

    return views.before_call(assistant, payload, _database(payload))


def session_end(assistant: str, payload: Payload) -> None:
    hand_off(assistant, text_field(payload, "session_id"), _database(payload), has_ended=False)


def _database(payload: Payload) -> str:
    from compact.assistants.opencode import database_of

    return str(database_of(text_field(payload, "session_id")))


EVENTS: dict[str, Handler] = {**SHARED_EVENTS, "before-call": before_call, "session-end": session_end}
