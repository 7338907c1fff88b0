"""Tells what a person typed from what Codex, its IDE extension and its app wrote."""

import re
from collections.abc import Iterator

from compact.assistants.history_builder import json_in
from compact.history.speech import Piece, Speech, numbered_answers
from compact.history.steps import ToolCall

SUMMARY_START = "Another language model started to solve this problem"

_NOTICE_TAGS = (
    "turn_aborted|user_shell_command|user_action|hook_prompt|recommended_plugins|goal_context|codex_internal_context"
    "|subagent_notification|agent_message_board_notification|(?:image_resize|user_verification)_notice"
    "|(?:context_window|current_time)_reminder|startup_context"
)
_SECTIONS = (
    r"Context from my IDE setup|\w+ (?:mentioned|pasted) by the user|(?:Diff|Browser) comments|Selected text"
    "|Review findings|Response annotations|In app browser|Chrome tabs|Failing PR checks"
)
# The last such heading, as in Codex itself: a selection may hold one too.
_REQUEST = re.compile(
    rf"(?=\s*# (?:{_SECTIONS}):).*\n## My request(?: for \w+)?:\s*|(?=\s*[#<])(?:.*\n)?## My request for Codex:\s*",
    re.DOTALL,
)
_COMMENT = re.compile(r"^Comment:\n(?!\[P\d\] )(.*?)(?=\n+#{1,2} )", re.DOTALL | re.MULTILINE)
"""Typed beside a line of a diff. One that starts with a priority is a finding of the model's review."""
_REPLY = re.compile(r"\s*<(send_user_message_question_reply)>(.*)</\1>\s*", re.DOTALL)
_BY_AGENTS = ("<codex_delegation>", "PLEASE IMPLEMENT THIS PLAN:\n", "A previous agent produced the plan below")


def _opened(text: str) -> list[Piece] | None:
    if frame := _REQUEST.match(text):
        has_comments = frame[0].lstrip().startswith(("# Diff comments:", "# Browser comments:"))
        typed = [text[frame.end() :], *(_COMMENT.findall(frame[0]) if has_comments else ())]
        return [("harness", frame[0]), *(("user", words) for words in typed)]
    if (reply := _REPLY.fullmatch(text)) and isinstance(replies := json_in(reply[2]), list):
        return [("user", numbered_answers(_under(one, "answer") for one in replies) or text)]
    return [("agent", text)] if text.startswith(_BY_AGENTS) else None


def _replies(call: ToolCall) -> Iterator[str]:
    assert call.result
    match (json_in(call.result.text), call.input.get("questions")) if call.name == "request_user_input" else None:
        case {"answers": dict(by_id)}, list(questions):
            chosen = (_under(by_id.get(str(_under(question, "id"))), "answers") for question in questions)
            yield numbered_answers("; ".join(map(str, words)) if isinstance(words, list) else "" for words in chosen)


def _under(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else None


SPEECH = Speech(
    frames=(r"\s*<(ide_selection|heartbeat(?=>\s*<automation_id))>.*</\1>",),
    notices=(
        rf"\s*<({_NOTICE_TAGS})[ >].*</\1>(?:\s*\Z)?",
        r"Warning: (?:apply_patch was requested via|The maximum number of unified exec|Your account was flagged).*",
        rf"(?:{SUMMARY_START}|Continue working toward the active thread goal\.\n).*",
        r".*\[compact cut [0-9a-f]{12}\]\s*\Z",
    ),
    phrases=(r"\s*<(heartbeat|external_\w+|[a-z_]+_(?:notification|notice|reminder))[ >].*</\1>(?:\s*\Z)?",),
    standing=(
        r"\s*# AGENTS\.md instructions.*</INSTRUCTIONS>(?:\s*\Z)?",
        r"\s*<(environment_context|user_instructions|skill(?=>\s*<name>))>.*</\1>(?:\s*\Z)?",
    ),
    envelopes=(_opened,),
    replies=(_replies,),
)
