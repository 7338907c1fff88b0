"""Tells what a person typed from what Hermes and its tools wrote."""

import re
from collections.abc import Iterator

from compact.assistants.hermes.rows import parsed
from compact.assistants.history_builder import numbered_answers
from compact.history.steps import Message, Origin, ToolResult

_NOTICES = (
    "[System:",
    "[SYSTEM:",
    "[IMPORTANT:",
    "[ASYNC DELEGATION",
    "[Your active task list was preserved",
    "You've reached the maximum number of tool-calling iterations",
    "You just executed tool calls but returned an empty response",
)
_SKILL = "[IMPORTANT: The user has invoked the "
_BESIDE_SKILL = "The user has provided the following instruction alongside the skill invocation: "
_STEER = re.compile(r"\n\n\[OUT-OF-BAND USER MESSAGE[^\]\n]*\]\n(.*?)\n\[/OUT-OF-BAND USER MESSAGE\]", re.DOTALL)
_JSON_TOOLS = (
    "terminal", "process", "read_file", "write_file", "patch", "search_files", "execute_code", "todo", "clarify"
)  # fmt: skip
"""Their output is escaped as JSON, so nothing in it can imitate the lines around a user's message."""
_SPILL = re.compile(r"<persisted-output>.{0,500}?Full output saved to: ([^\n]+)", re.DOTALL)


def speech(text: str, images: int, author: Origin, at: float) -> Iterator[Message]:
    if text.startswith(_SKILL) and _BESIDE_SKILL in text:
        skill, _, text = text.rpartition(_BESIDE_SKILL)
        yield Message("harness", skill, at=at)
    yield Message("harness" if text.startswith(_NOTICES) else author, text, images, at)


def steering(tool_name: str | None, result: str, at: float) -> Iterator[Message]:
    """What the user typed while a turn ran: an answer to a question, or a message that Hermes appends to a result."""
    output, *typed = _STEER.split(result)
    match parsed(output) if tool_name == "clarify" else None:
        case {"user_response": str(answer)} if answer:
            yield Message("user", numbered_answers([answer]), at=at)
    if typed and tool_name in _JSON_TOOLS and isinstance(parsed(output), dict):
        yield from (Message("user", text, at=at) for text in typed[::2])


def result_of(text: str, images: int) -> ToolResult:
    fields, spill = parsed(_STEER.split(text)[0]), _SPILL.match(text)
    has_failed = text.startswith("Error executing tool")
    if isinstance(fields, dict):
        has_failed = bool(fields.get("error") or fields.get("exit_code")) or fields.get("success") is False
    return ToolResult(text, has_failed, images, spill[1] if spill else "")
