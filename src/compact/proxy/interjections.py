"""What a user typed while a turn ran, where the client sends it inside a tool's result or a notice.

A tool could write the same, so it counts as the user's only if the assistant's own transcript agrees.
"""

from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import Message, Step


def add_interjections(session: Session, steps: list[Step]) -> None:
    """In place. The newest step is left for later: the transcript lags, and no cut drops that step."""
    for wording in adapter_named(session.assistant).speech.unsure:
        for index, step in enumerate(steps[:-1]):
            sent = [call.result.text for call in step.calls if call.result] + [said.text for said in step.after]
            if step.calls and (texts := [text for text in sent if wording in text]):
                typed = _typed_after(session.assistant, session.id, step.calls[0].id)
                missing = [said for said in typed if said not in step.after and any(said.text in t for t in texts)]
                steps[index] = replace(step, after=(*missing, *step.after)) if missing else step


@lru_cache(maxsize=1_024)
def _typed_after(assistant: str, session_id: str, call_id: str) -> list[Message]:
    adapter = adapter_named(assistant)
    with suppress(OSError, CompactError):
        if path := adapter.transcript_of(session_id):
            for step in adapter.read(Session(assistant, session_id, str(path)), every_branch=True).steps:
                if any(call.id == call_id for call in step.calls):
                    return [Message("user", said.text) for said in step.after if said.origin == "user"]
    return []
