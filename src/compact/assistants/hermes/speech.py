"""Tells what a person typed from what Hermes and its tools wrote."""

import re
from collections.abc import Iterator

from compact.assistants.history_builder import json_in
from compact.history.speech import Piece, Speech, numbered_answers
from compact.history.steps import ToolCall, ToolResult

_SKILL = "[IMPORTANT: The user has invoked the "
_BESIDE_SKILL = re.compile(
    r"(.*The user has provided the following instruction alongside the skill invocation: )"
    r"(.*?)(\n\n\[Runtime note:.*)?",
    re.DOTALL,
)
_BESIDE_BUNDLE = re.compile(r"(.*?\nUser instruction: )(.*?)(\n\n\[Loaded as part of the .*)?", re.DOTALL)
_END = r"\](?=\n\n|\s*\Z)"
"""Of a note in brackets. Hermes joins it to a request that follows it."""
_STEER = re.compile(r"\n\n\[OUT-OF-BAND USER MESSAGE[^\]\n]*\]\n(.*?)\n\[/OUT-OF-BAND USER MESSAGE\]", re.DOTALL)
_JSON_TOOLS = (
    "terminal", "process", "read_file", "write_file", "patch", "search_files", "execute_code", "todo", "clarify"
)  # fmt: skip
"""Their output is escaped as JSON, so nothing in it can imitate the lines around a user's message."""
_SPILL = re.compile(r"<persisted-output>.{0,500}?Full output saved to: ([^\n]+)", re.DOTALL)


def _opened(text: str) -> list[Piece] | None:
    if text.startswith("[OUT-OF-BAND") and (steer := _STEER.fullmatch(f"\n\n{text}")):
        return [("user", steer[1])]
    if not text.startswith(_SKILL):
        return None
    parts = (_BESIDE_BUNDLE if " skill bundle," in text.partition("\n")[0] else _BESIDE_SKILL).fullmatch(text)
    return [("harness", parts[1]), ("user", parts[2]), ("harness", parts[3] or "")] if parts else [("harness", text)]


def _replies(call: ToolCall) -> Iterator[str]:
    """An answer to a question, and what was typed while the turn ran, which Hermes appends to a result."""
    assert call.result
    if call.name not in _JSON_TOOLS:
        return
    output, *typed = _STEER.split(call.result.text)
    fields = json_in(output) if typed or call.name == "clarify" else None
    if isinstance(fields, dict):
        yield numbered_answers([fields.get("user_response")]) if call.name == "clarify" else ""
        yield from typed[::2]


SPEECH = Speech(
    frames=(
        rf"\[(?:System note: |Note: model was just switched |Replying to(?: your previous message)?: \").*?{_END}",
        rf"\[The user (?:sent|attached) an? (?:image|voice|video|audio|(?:\w+ )?(?:document|sticker)).*?{_END}",
        r"\[User attached (?:image|file|PDF): [^\n]*\](?=\n|\Z)",
    ),
    notices=(
        rf"\[(?:System|SYSTEM): .*?{_END}",
        # What a process or another agent wrote is inside, and may imitate the end.
        rf"\[IMPORTANT: (?:Background process |Watch pattern|MCP servers have been |The following skill\(s\) ).*{_END}",
        rf"\[IMPORTANT: You are running as a scheduled cron job.*?{_END}",
        r"(?:\[ASYNC DELEGATION |\[Your active task list was preserved|\[Continuing toward (?:your|this) "
        r"|\[CONTEXT (?:COMPACTION — REFERENCE ONLY|SUMMARY)\]|Continue from the compressed conversation context above"
        r"|You've reached the maximum number of tool-calling iterations"
        r"|Your previous turn indicated a tool call but none was included|\[INTERNAL NOTIFICATION"
        r"|You just executed tool calls but returned an empty response).*",
    ),
    trailers=(r".*?(\n\n)(?:--- (?:Context Warnings|Attached Context) ---\n|<memory-context>\n\[System note: )",),
    envelopes=(_opened,),
    replies=(_replies,),
)


def result_of(text: str, images: tuple[str, ...]) -> ToolResult:
    fields, spill = json_in(_STEER.split(text)[0]), _SPILL.match(text)
    has_failed = text.startswith("Error executing tool")
    if isinstance(fields, dict):
        has_failed = bool(fields.get("error") or fields.get("exit_code")) or fields.get("success") is False
    return ToolResult(text, has_failed, len(images), spill[1] if spill else "", images)
