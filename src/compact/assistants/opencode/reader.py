"""Folds an OpenCode conversation into steps. One assistant message is one step."""

from collections.abc import Iterator
from itertools import takewhile

from compact.assistants.history_builder import Fold, provider_named, tool_input, without_questions
from compact.assistants.opencode.records import Conversation, Entry, Part, ToolState
from compact.history.sessions import Session
from compact.history.steps import Compaction, History, Message, Origin, Step, ToolCall, ToolResult

_ANSWERS = "User has answered your questions: "
_REFUSAL = "The user rejected permission to use this specific tool call with the following feedback: "
_ASKING_TOOLS = ("bash", "edit", "write", "apply_patch", "read", "webfetch")


def history_of(conversation: Conversation, session: Session, *, every_branch: bool) -> History:
    # What the user took back stays in the database until the next prompt.
    reverted = conversation.info.revert.message_id if conversation.info.revert and not every_branch else None
    author: Origin = "agent" if conversation.info.parent_id else "user"
    fold, steps_before, tail_start = Fold(), dict[str | None, int](), None
    for message in takewhile(lambda message: message.info.id != reverted, conversation.messages):
        info, steps_before[message.info.id] = message.info, len(fold.steps)
        at = info.time.created / 1000
        if info.role == "user":
            tail_start = next((part.tail_start_id for part in message.parts if part.type == "compaction"), None)
            fold.say(*_speech(message, author, at))
        elif message.is_summary:
            first_kept = steps_before.get(tail_start, len(fold.steps))
            fold.compactions.append(Compaction(len(fold.steps), first_kept, _text(message.parts, "text"), at=at))
        elif info.summary is not True and (step := _step(message, at)):
            fold.add(step)
            fold.say(*(Message("user", _words_in_result(part), at=at) for part in message.parts))
    return fold.history(session)


def _speech(message: Entry, author: Origin, at: float) -> Iterator[Message]:
    parts = [part for part in message.parts if not part.ignored]
    images = sum((part.mime or "").startswith("image/") for part in parts)
    yield Message("harness", _text([part for part in parts if part.synthetic], "text"), at=at)
    yield Message(author, _text([part for part in parts if not part.synthetic], "text"), images, at)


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


def _words_in_result(part: Part) -> str:
    """What the user typed to answer a question or to refuse a call. OpenCode sends it as the result."""
    state = part.state or ToolState()
    if part.tool == "question" and state.output and state.output.startswith(_ANSWERS):
        answers = state.output.removeprefix(_ANSWERS).rpartition(". You can")[0]
        return without_questions(answers, tool_input(state.input).get("questions"))
    # An MCP server writes the whole of its errors, so only OpenCode's own tools count.
    refusal = (state.error or "").removeprefix("Error: ") if part.tool in _ASKING_TOOLS else ""
    return refusal.removeprefix(_REFUSAL) if refusal.startswith(_REFUSAL) else ""


def _text(parts: list[Part], kind: str) -> str:
    return "\n".join(part.text for part in parts if part.type == kind and part.text)
