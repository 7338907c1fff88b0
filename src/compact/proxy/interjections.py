"""What a user typed while Claude Code was working. For older models it is sent inside a tool's result.

A tool could write the same, so it counts as the user's only if the assistant's own transcript agrees.
"""

from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.assistants.claude import config_dir
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import Message, Step
from compact.wire.dialects.speech import MID_TURN_NOTICE


def add_interjections(session: Session, steps: list[Step]) -> None:
    """In place. The newest step is left for later: the transcript lags, and no cut drops that step."""
    for index, step in enumerate(steps[:-1]):
        for call in step.calls:
            if call.result and MID_TURN_NOTICE in call.result.text:
                typed = (said for said in _typed_after(session.id, call.id) if said.text in call.result.text)
                if missing := [said for said in typed if said not in steps[index].after]:
                    steps[index] = replace(step, after=(*missing, *steps[index].after))


@lru_cache(maxsize=1_024)
def _typed_after(session_id: str, call_id: str) -> list[Message]:
    for path in config_dir().glob(f"projects/*/{session_id}.jsonl"):
        with suppress(OSError, CompactError):
            for step in adapter_named("claude").read(Session("claude", session_id, str(path)), every_branch=True).steps:
                if any(call.id == call_id for call in step.calls):
                    return [Message("user", said.text) for said in step.after if said.origin == "user"]
    return []
