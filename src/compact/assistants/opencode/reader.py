"""Folds an OpenCode conversation into steps. One assistant message is one step."""

from collections.abc import Iterator
from itertools import takewhile

from compact.assistants.history_builder import HistoryBuilder, provider_named, tool_input
from compact.assistants.opencode.records import Conversation, Entry, Part, ToolState
from compact.assistants.opencode.speech import SPEECH
from compact.history.sessions import Session
from compact.history.speech import Speech
from compact.history.steps import Compaction, History, Message, Step, ToolCall, ToolResult


def history_of(conversation: Conversation, session: Session, *, every_branch: bool) -> History:
    # What the user took back stays in the database until the next prompt.
    reverted = conversation.info.revert.message_id if conversation.info.revert and not every_branch else None
    speech = SPEECH.of_subagent(conversation.info.parent_id)
    fold, steps_before, tail_start = HistoryBuilder(), dict[str | None, int](), None
    for message in takewhile(lambda message: message.info.id != reverted, conversation.messages):
        info, steps_before[message.info.id] = message.info, len(fold.steps)
        at = info.time.created / 1000
        if info.role == "user":
            tail_start = next((part.tail_start_id for part in message.parts if part.type == "compaction"), None)
            fold.say(*_said(message, speech, at))
        elif message.is_summary:
            first_kept = steps_before.get(tail_start, len(fold.steps))
            fold.compactions.append(Compaction(len(fold.steps), first_kept, _text(message.parts, "text"), at=at))
        elif info.summary is not True and (step := _step(message, at)):
            fold.add(step)
            fold.say(*speech.answers(step.calls, at))
            fold.say(*(Message("user", part.state.feedback, at=at) for part in message.parts if part.state))
    return fold.history(session)


def _said(message: Entry, speech: Speech, at: float) -> Iterator[Message]:
    parts = [part for part in message.parts if not part.ignored]
    images = [part.url or "" for part in parts if (part.mime or "").startswith("image/")]
    yield Message("harness", _text([part for part in parts if part.synthetic], "text"), at=at)
    typed = (part.text for part in parts if part.type == "text" and part.text and not part.synthetic)
    yield from speech.messages(typed, images, at, is_typed=True)


def _step(message: Entry, at: float) -> Step | None:
    """None for a call that is in flight, or that failed before it cost anything."""
    info, usages = message.info, message.usages
    # OpenCode sends a failed answer again only if the user interrupted it.
    parts = message.parts if not info.error or info.error.get("name") == "MessageAbortedError" else []
    text = _text(parts, "text")
    calls = tuple(
        ToolCall(part.call_id, part.tool, tool_input(part.state.input), _result(part.state))
        for part in parts
        if part.type == "tool" and part.state
    )
    if not (text or calls or usages):
        return None
    thinking, provider = _text(parts, "reasoning"), provider_named(info.provider_id)
    return Step(info.id, text, thinking, calls, (), at, info.model_id, provider, usages[-1] if usages else None)


def _result(state: ToolState) -> ToolResult | None:
    details = state.metadata or {}
    if state.status == "error":
        return ToolResult(state.error or "", is_error=True)
    if state.status != "completed":
        return None
    # A command that fails is still a completed call.
    has_failed = details.get("exit") not in (None, 0)
    return ToolResult(
        state.output or "", has_failed, len(state.attachments or ()), str(details.get("outputPath") or "")
    )


def _text(parts: list[Part], kind: str) -> str:
    return "\n".join(part.text for part in parts if part.type == kind and part.text)
