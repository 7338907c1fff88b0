"""The events of `compact hook pi`."""

from compact.hooks.entry import Handler, Payload
from compact.hooks.live.events import SHARED_EVENTS, run_command
from compact.hooks.sessions import hand_off, text_field


def before_call(assistant: str, payload: Payload) -> Payload:
    from compact.hooks.live import views

    return views.before_call(assistant, payload, text_field(payload, "transcript_path"))


def call_failed(assistant: str, payload: Payload) -> Payload:
    from compact.hooks.live import views

    return views.call_failed(assistant, payload, text_field(payload, "transcript_path"))


def command(assistant: str, payload: Payload) -> Payload:
    return run_command(assistant, payload, text_field(payload, "session_id"), payload.get("transcript_path") or "")


def session_end(assistant: str, payload: Payload) -> None:
    hand_off(assistant, text_field(payload, "session_id"), text_field(payload, "transcript_path"), has_ended=False)


EVENTS: dict[str, Handler] = {
    **SHARED_EVENTS,
    "before-call": before_call,
    "call-failed": call_failed,
    "command": command,
    "session-end": session_end,
}
