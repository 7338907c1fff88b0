"""Tells what a person typed from what OpenCode wrote. Its database marks the latter, but its requests do not."""

import re
from collections.abc import Iterator

from compact.history.speech import REMINDER, Piece, Speech, without_questions
from compact.history.steps import ToolCall

_ANSWERS = "User has answered your questions: "
_REFUSAL = "The user rejected permission to use this specific tool call with the following feedback: "
_QUIET_TOOLS = ("edit", "write", "apply_patch", "patch", "read")
"""OpenCode itself writes the start of their results."""
_ASKING_TOOLS = (*_QUIET_TOOLS, "bash", "shell", "webfetch", "glob", "grep")
_TYPED_MID_TURN = re.compile(
    r"<system-reminder>\nThe user sent the following message:\n(.*)\n\nPlease address [^\n]*\n</system-reminder>",
    re.DOTALL,
)


def _opened(text: str) -> list[Piece] | None:
    return [("user", typed[1])] if (typed := _TYPED_MID_TURN.fullmatch(text)) else None


def _replies(call: ToolCall) -> Iterator[str]:
    """What the user typed to answer a question or to refuse a call."""
    assert call.result
    text = call.result.text.removeprefix("Error: ")
    if call.name == "question" and text.startswith(_ANSWERS):
        answers = text.removeprefix(_ANSWERS)
        yield without_questions(answers.rpartition(". You can")[0] or answers, call.input.get("questions"))
    # An MCP server writes the whole of its errors, and a command the whole of its output.
    elif text.startswith(_REFUSAL) and call.name in (_ASKING_TOOLS if call.result.is_error else _QUIET_TOOLS):
        yield text.removeprefix(_REFUSAL)


SPEECH = Speech(
    frames=(REMINDER,),
    notices=(
        r"(?:Called the Read tool with the following input: \{|Read tool failed to read |Reading MCP resource: "
        r"|Failed to read MCP resource |\[Binary MCP resource | Use the above message and context to generate a).*",
        r'<path>[^\n]*</path>\n<type>(?:file|directory)</type>.*|<task id="[^\n]*state=".*</task>\s*\Z',
        r"(?:The following tool was executed by the user"
        r"|Summarize the task tool output above and continue with your task\."
        r"|The plan at [^\n]* has been approved, you can now edit files\. Execute the plan)\Z",
        # These three are of version 2.
        r'<(conversation-checkpoint|skill_content(?= name=")|subagent(?= sessionID=")|shell(?= id="))[ >].*</\1>\s*\Z',
        r"(?:The following shell command was executed by the user:\n|User requested that active blocking work be moved"
        r"|Continue working toward the active goal\.\n"
        r"|\n+Attached (?:file|directory): |Attached file: [^\n]*\Z).*",
        r"The working directory has been changed to [^\n]*\.\Z",
        r"A plan file exists at [^\n]*\. You should execute on the plan defined within it\Z",
        r"(?:The previous request exceeded the provider's size limit.*)?Continue if you have next steps, or stop and"
        r" ask for clarification if you are unsure how to proceed\.\Z",
    ),
    carriers=(r"Attached (?:media|image\(s\)) from tool result:\Z",),
    phrases=(r"What did we do so far\?\Z",),
    envelopes=(_opened,),
    replies=(_replies,),
    unsure=(_REFUSAL, "permission.rejected"),
)
