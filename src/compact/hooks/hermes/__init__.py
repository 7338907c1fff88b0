"""The events of `compact hook hermes`."""

from pathlib import Path

from compact.hooks.entry import Handler, Payload
from compact.hooks.live.events import SHARED_EVENTS, run_command
from compact.hooks.sessions import hand_off, text_field


def before_call(assistant: str, payload: Payload) -> Payload:
    from compact.hooks.hermes import rewrite

    return rewrite.before_call(*_session(payload), payload)


def call_failed(assistant: str, payload: Payload) -> Payload:
    from compact.hooks.hermes import rewrite

    return rewrite.call_failed(*_session(payload), payload)


def command(assistant: str, payload: Payload) -> Payload:
    has_database = Path(text_field(payload, "transcript_path")).is_file()
    session = _session(payload) if has_database else (text_field(payload, "session_id"), "")
    return run_command(assistant, payload, *session)


def session_end(assistant: str, payload: Payload) -> None:
    hand_off(assistant, *_session(payload), has_ended=False)


def _session(payload: Payload) -> tuple[str, str]:
    """Our id of the session, and its database."""
    from compact.assistants.hermes.rows import SessionRows, open_state

    session_id, path = text_field(payload, "session_id"), text_field(payload, "transcript_path")
    with open_state(Path(path)) as database:
        return SessionRows(database).first_ids.get(session_id, session_id), path


EVENTS: dict[str, Handler] = {
    **SHARED_EVENTS,
    "before-call": before_call,
    "call-failed": call_failed,
    "command": command,
    "session-end": session_end,
}
