"""The events of `compact hook opencode`."""

from contextlib import suppress

from compact.errors import CompactError
from compact.hooks.entry import Handler, Payload
from compact.hooks.live.events import SHARED_EVENTS, run_command
from compact.hooks.sessions import hand_off, text_field


def before_call(assistant: str, payload: Payload) -> Payload:
    from compact.hooks.live import views

    return views.before_call(assistant, payload, _database(payload))


def call_failed(assistant: str, payload: Payload) -> Payload:
    from compact.hooks.live import views

    return views.call_failed(assistant, payload, _database(payload))


def command(assistant: str, payload: Payload) -> Payload:
    path = ""
    # A session that has no message yet is in no database.
    with suppress(CompactError):
        path = _database(payload)
    return run_command(assistant, payload, text_field(payload, "session_id"), path)


def session_end(assistant: str, payload: Payload) -> None:
    hand_off(assistant, text_field(payload, "session_id"), _database(payload), has_ended=False)


def _database(payload: Payload) -> str:
    from compact.assistants.opencode import database_of

    return str(database_of(text_field(payload, "session_id")))


EVENTS: dict[str, Handler] = {
    **SHARED_EVENTS,
    "before-call": before_call,
    "call-failed": call_failed,
    "command": command,
    "session-end": session_end,
}
