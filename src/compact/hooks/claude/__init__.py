"""The events of `compact hook claude`. The client sends the first two itself; register.js sends the others."""

import os
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from compact.hooks import claude_figures, sessions, wiki_notes
from compact.hooks.entry import Handler, Payload, protocol_of
from compact.hooks.sessions import text_field
from compact.hooks.start_settings import start_settings
from compact.install.versions import TOO_OLD, WITHHELD, is_too_old, withheld_file

_END_BYTES = 2**16


def session_start(assistant: str, payload: Payload) -> Payload | None:
    """Stands in for register.js on a client that cannot run it."""
    if os.environ.get("COMPACT_LIVE_SESSION") == text_field(payload, "session_id"):
        with suppress(OSError):
            withheld_file().unlink()
        # Nobody would see the message in a headless run.
        rules = "" if os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk") else wiki_notes.new_rules(payload)
        return {"systemMessage": f"compact: {rules}"} if rules else None
    answer = sessions.session_start(assistant, payload | {"source": "compact"} if _was_cut(payload) else payload)
    if os.environ.get("CLAUDE_PLUGIN_ROOT") and payload.get("source") in ("startup", "resume"):
        return {**(answer or {}), "systemMessage": f"compact: {_why_not_live()}"}
    return answer


def _why_not_live() -> str:
    """Leaves a note for `compact doctor` if it is not the client's age."""
    named = re.match(r"claude-code_(\d+-\d+-\d+)", os.environ.get("AI_AGENT", ""))
    if not named or is_too_old(named[1].replace("-", ".")):
        return TOO_OLD
    with suppress(OSError):
        withheld_file().touch(0o600)
    return WITHHELD


def _was_cut(payload: Payload) -> bool:
    """Whether it resumes on a cut made at its boundary, which dropped the earlier brief."""
    with suppress(OSError), Path(str(payload.get("transcript_path"))).open("rb") as transcript:
        transcript.seek(max(transcript.seek(0, os.SEEK_END) - _END_BYTES, 0))
        records = [line for line in transcript if b'"uuid"' in line]
        return payload.get("source") == "resume" and any(b'"compactCli"' in line for line in records[-1:])
    return False


def notes(assistant: str, payload: Payload) -> Payload:
    """What the agent is told at the start of each epoch."""
    cwd = text_field(payload, "cwd")
    settings, text = start_settings(cwd), sessions.agent_notes(cwd, str(payload.get("session_id")))
    guidance = settings["guidance"]
    if protocol_of(payload) == 1:
        tools = guidance and {"start_tool": guidance["tools"][0], "complete_tool": guidance["closing_tool"]}
        return {"text": text, "focus": guidance and tools and guidance | tools}
    return {
        "text": text,
        "guidance": guidance,
        "read_only_tools": settings["read_only_tools"],
        "keep_warm": settings["keep_warm"],
    }


def _later(module: str, function: str) -> Handler:
    def handle(assistant: str, payload: Payload) -> Payload | None:
        answer: Payload | None = getattr(import_module(f"compact.hooks.claude.{module}"), function)(payload)
        return answer

    return handle


EVENTS: dict[str, Handler] = {
    "session-start": session_start,
    "session-end": sessions.session_end,
    "command-failed": wiki_notes.command_failed,
    "notes": notes,
    "usage": claude_figures.usage,
    "review": _later("live", "review"),
    "decide": _later("live", "decide_now"),
    "abandoned": _later("live", "abandoned"),
    "summarise": _later("summaries", "summarise"),
    "summarised": _later("summaries", "summarised"),
    "keep-warm": _later("keep_warm", "is_due"),
    "kept-warm": _later("keep_warm", "charge"),
    "refused": _later("undo", "refused"),
    "restore": _later("undo", "restore"),
    "command": _later("commands", "command"),
    "status": _later("commands", "status"),
    "wiki": _later("commands", "wiki"),
}
