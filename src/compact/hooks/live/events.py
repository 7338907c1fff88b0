"""The events that are alike for the three plugins. Those that run at start-up stay light."""

from collections.abc import Callable
from contextlib import suppress

from compact.errors import CompactError
from compact.hooks.command_names import COMMANDS
from compact.hooks.entry import Handler, Payload
from compact.hooks.sessions import agent_notes, hand_off, text_field
from compact.hooks.wiki_notes import command_failed

_WAIT_SECONDS = 30
_TOOL_PREFIX = "compact_"


def settings(assistant: str, payload: Payload) -> Payload:
    """The agent's tools, and how long a decision may take: a policy may have to wait for its summariser."""
    from compact.config import load_config
    from compact.hooks.tools import tools_for

    config = load_config(text_field(payload, "cwd"))
    summariser = config.summariser
    summary_seconds = 0 if summariser.kind == "extractive" else summariser.timeout_seconds * (summariser.retries + 1)
    tools = [
        {"name": _TOOL_PREFIX + tool.name, "description": tool.description, "parameters": tool.schema}
        for tool in tools_for(config.policy)
    ]
    commands = [{"name": f"compact:{name}", **command._asdict()} for name, command in COMMANDS.items()]
    return {"wait_seconds": _WAIT_SECONDS + summary_seconds, "tools": tools, "commands": commands}


def run_command(assistant: str, payload: Payload, session_id: str, path: str) -> Payload:
    from compact.history.sessions import Session
    from compact.hooks.commands import answer

    session = Session(assistant, session_id, path, cwd=text_field(payload, "cwd"))
    name = text_field(payload, "name").removeprefix("compact:")
    return {"text": answer(session, name, str(payload.get("words") or ""))}


def session_start(assistant: str, payload: Payload) -> Payload:
    """What a new session is told. The client stores it, so later requests repeat it unchanged."""
    return {"brief": agent_notes(text_field(payload, "cwd"))}


def use_tool(assistant: str, payload: Payload) -> Payload:
    """For a client without MCP. A mistake is the agent's to hear of, so it is an answer and not a failure."""
    from compact.cutting.pictures import image_in, saved_image
    from compact.hooks.tool_calls import ToolCaller, call
    from compact.hooks.tools import every_tool

    name, caller = (
        text_field(payload, "name"),
        ToolCaller(text_field(payload, "cwd"), assistant, payload.get("session_id") or ""),
    )
    tools = {_TOOL_PREFIX + tool.name: tool for tool in every_tool()}
    try:
        if name not in tools:
            raise CompactError(f"There is no such tool. There are: {', '.join(tools)}.")
        text = call(tools[name], payload.get("arguments") or {}, caller)
        path = saved_image(text)
        return {"text": f"The image is in {path}", "image": image_in(text)} if path else {"text": text}
    except (CompactError, OSError) as error:
        return {"error": str(error)}


SHARED_EVENTS: dict[str, Handler] = {
    "settings": settings,
    "session-start": session_start,
    "tool": use_tool,
    "command-failed": command_failed,
}


def view_events(transcript_of: Callable[[Payload], str]) -> dict[str, Handler]:
    """For a plugin that replays a view. `transcript_of` raises `CompactError` if the session is not stored."""

    def before_call(assistant: str, payload: Payload) -> Payload:
        from compact.hooks.live import views

        return views.before_call(assistant, payload, transcript_of(payload))

    def call_failed(assistant: str, payload: Payload) -> Payload:
        from compact.hooks.live import views

        return views.call_failed(assistant, payload, transcript_of(payload))

    def command(assistant: str, payload: Payload) -> Payload:
        path = ""
        # A session that has no message yet is not stored.
        with suppress(CompactError):
            path = transcript_of(payload)
        return run_command(assistant, payload, text_field(payload, "session_id"), path)

    def session_end(assistant: str, payload: Payload) -> None:
        hand_off(assistant, text_field(payload, "session_id"), transcript_of(payload), has_ended=False)

    return SHARED_EVENTS | {
        "before-call": before_call,
        "call-failed": call_failed,
        "command": command,
        "session-end": session_end,
    }
