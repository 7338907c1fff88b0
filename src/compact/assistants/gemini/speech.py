"""Tells what a person typed from what Gemini CLI, its hooks and `@file` mentions added."""

import re
from collections.abc import Iterator

from compact.assistants.history_builder import json_in
from compact.history.speech import Piece, Speech, numbered_answers, tagged
from compact.history.steps import ToolCall

HINT = re.compile(
    r"User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>\n+Internal instruction: [^\n]*", re.DOTALL
)
"""Typed while a turn ran."""
_PLAN_FEEDBACK = re.compile(r"Plan rejected\. User feedback: (.*)\n\nThe plan is stored at: ", re.DOTALL)


def _opened(text: str) -> list[Piece] | None:
    return [("user", hint[1])] if (hint := HINT.fullmatch(text)) else None


def _replies(call: ToolCall) -> Iterator[str]:
    """What the user typed to answer a question or to turn a plan down."""
    assert call.result
    if call.name == "exit_plan_mode" and (feedback := _PLAN_FEEDBACK.match(call.result.text)):
        yield feedback[1]
    match (json_in(call.result.text), call.input.get("questions")) if call.name == "ask_user" else None:
        case {"answers": dict(by_index)}, list(questions):
            yield numbered_answers(by_index.get(str(index)) for index in range(len(questions)))


SPEECH = Speech(
    frames=(tagged("hook_context"),),
    notices=(
        r"\s*<(session_context|state_snapshot)>.*</\1>",
        r"(?:System: (?:Please continue\.|Potential loop detected)|Background execution update:\n<background_output>"
        r"|Here is (?:a summary of changes in )?the user's editor context(?: as a JSON object|, in JSON format)"
        r"|I ran the following shell command:\n```sh\n(?>.*\nThis produced the following result:\n)"
        r"|### \[System Note: Conversation History Truncated\]).*",
        r"\[System: You (?:previously|successfully) [^\n]*\]",
    ),
    phrases=(r"\s*/[\w:-]+\s*\Z",),
    trailers=(r".*?(\n?)--- Content from referenced files ---", r"(?=.*</hook_context>\s*\Z).*?(\n?)<hook_context>"),
    envelopes=(_opened,),
    replies=(_replies,),
)
