"""Tells what a person typed from what Claude Code itself sends in the user's role."""

import re
from collections.abc import Iterator
from typing import Any

from compact.assistants.claude.records import Attachment, Record
from compact.history.pictures import url_of
from compact.history.speech import REMINDER, Piece, Speech, tagged, without_questions
from compact.history.steps import Message, ToolCall

_MID_TURN = "The user sent a new message while you were working:"
_TYPED_MID_TURN = re.compile(
    rf"(?:<system-reminder>\n)?{_MID_TURN}\n(.+?)"
    r"\n\n(?:This is how Claude Code surfaces|IMPORTANT: After completing)[^\n]*(?:\n</system-reminder>)?\s*",
    re.DOTALL,
)
_OUTPUTS = "local-command-std(?:out|err)|bash-(?:input|stdout|stderr|exit-code)"
_DELIVERIES = (
    "task-notification|teammate-message|agent-message|cross-session-message|coordinator-task|fork-boilerplate"
    "|user-prompt-submit-hook|session-start-hook|post-tool-use-hook|mcp-(?:resource|polling)-update|webhook-payload"
)
_AFTER_DELIVERY = (
    r"(?:\s*(?:Read the output file|Full transcript available|(?:IMPORTANT: )?This (?:is NOT from|came from another)).*"
    r"|\s*\Z)?"
)
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>(?:(?>.*?<command-args>)(.*)</command-args>)?", re.DOTALL)
_CLIENT_COMMANDS = frozenset(
    f"/{name}"
    for name in ("add-dir", "clear", "compact", "config", "context", "cost", "effort", "exit", "export", "fast",
                 "login", "logout", "mcp", "model", "plugin", "reload-plugins", "rename", "resume", "status", "theme",
                 "compact:status", "compact:wiki")
)  # fmt: skip
_PLAN = re.compile(r"Implement the following plan:\n.*\nIf you need specific details from before exiting", re.DOTALL)
_REFUSAL = re.compile(r"The user doesn't want to proceed with this tool use\..{0,300}?the user said:\n(.+)", re.DOTALL)
_ANSWERS = re.compile(
    r"(?:User has answered your questions|Your questions have been answered|The user (?:answered|responded)): "
    r"(.+(?=\. (?:You can now continue|Read the answers carefully))|.+)",
    re.DOTALL,
)


def _opened(text: str) -> list[Piece] | None:
    if typed := _TYPED_MID_TURN.fullmatch(text):
        return [(said.origin, said.text) for said in SPEECH.messages([typed[1]])]
    if plan := _PLAN.match(text):
        # The model wrote the plan, in the session that was cleared when the user approved it.
        rest, _, feedback = text[plan.end() :].partition("\n\nUser feedback on this plan: ")
        return [("agent", plan[0] + rest), ("user", feedback)]
    if text.lstrip().startswith("<command-") and text.rstrip().endswith(">") and (command := _COMMAND.search(text)):
        words = f"{command[1]} {command[2] or ''}".strip()
        # A command that the client runs by itself is written name first; one that is a prompt, message first.
        is_clients = command[1] in _CLIENT_COMMANDS or (words == command[1] and not command.start())
        return [("harness" if is_clients else "user", words)]
    return None


def _replies(call: ToolCall) -> Iterator[str]:
    """What the user typed when answering a question or refusing a call."""
    assert call.result
    if call.name == "AskUserQuestion" and (answers := _ANSWERS.match(call.result.text)):
        yield without_questions(answers[1], call.input.get("questions"))
    # A failed command's output follows its exit code, but an MCP server writes the whole of its errors.
    elif call.result.is_error and not call.name.startswith("mcp__") and (refusal := _REFUSAL.match(call.result.text)):
        yield from (said.text for said in SPEECH.messages([refusal[1]]) if said.origin == "user")


_STATE = (
    r"Contents of |# Environment|You are powered by the model|Plan mode (?:is|still) active|# MCP Server Instructions"
    r"|## (?:Exited (?:Plan|Auto) Mode|Re-entering Plan Mode|Auto Mode Active)|The date has changed|New agent types"
    r"|Attribution for git commits|The following (?:deferred tools|MCP servers|skills are|agent types)"
)
SPEECH = Speech(
    standing=(rf"(?=\s*<system-reminder>\n(?:{_STATE})){REMINDER}",),
    frames=(
        REMINDER,
        tagged(r"ide_\w+|local-command-caveat|browser_instruction|preview-annotation-context|[\w-]+-selected-element"),
        rf'(?=\s*<(?:terminal name|browser tabGroupId)="){tagged("terminal|browser")}',
        rf"\s*<(?:{_OUTPUTS})>.*</(?:{_OUTPUTS})>(?:\s*\Z)?",
        r"\[Request interrupted(?: by user|: )[^\]\n]*\]\s*",
    ),
    notices=(
        rf"\s*<(?:{_DELIVERIES})(?: [^>]*)?>(?:.*</(?:{_DELIVERIES})>{_AFTER_DELIVERY}|(?! ).*)",
        rf'\s*<channel source=".*</channel>{_AFTER_DELIVERY}|<tick>[^<\n]*</tick>\s*\Z',
        r"(?:Another Claude session|A peer session|The coordinator|The [^\n]{1,80} plugin) sent a message"
        r"(?: while you were working)?:\n.*",
        r"(?:A message|Messages) arrived (?:from [^\n]{1,80}|in the bound thread) while you were working:\n.*",
        r"Activity (?:was observed )?in the bound conversation.*",
        r"\[(?:SYSTEM NOTIFICATION -|MESSAGE FROM NON-USER SOURCE|SCHEDULED TASK - AUTOMATED|Subagent hand-back"
        r"|Cross-session \w+ notice|Your previous response (?:had no|reached the)|structured-output-enforce).*",
        r"(?:Caveat: The messages below were generated|This session is being continued from a previous conversation"
        r"|Base directory for this skill:|(?:Stop|SubagentStop|TeammateIdle|Task[A-Z]\w+) hook feedback:"
        r"|A session-scoped Stop hook is now active|Goal check-in: |Output token limit hit(?:\.| again| while)"
        r"|Your response was cut off because it exceeded|Your tool call was malformed and could not be parsed"
        r"|The PermissionDenied hook indicated|The turn did not end: a tool call).*",
        r"\[Image: (?:source: |original \d)[^\n]*\]\s*\Z",
    ),
    phrases=(r"(?:\[Image: [^\n]*\]|Continue from where you left off\.|Tool loaded\.)\s*\Z",),
    trailers=(r"(?=.*</system-reminder>\s*\Z)(?>.*?(?=\n?<system-reminder>))(\n?)",),
    envelopes=(_opened,),
    replies=(_replies,),
    commands=(r"<command-message>.*</command-(?:name|args)>\s*\Z",),
    unsure=(_MID_TURN,),
)


def messages_of(record: Record, at: float) -> list[Message]:
    """The text of a user record, of a prompt that was typed while a turn ran, or of what the client attached."""
    if queued := record.attachment:
        if queued.type != "queued_command":
            # A changed file is sent again and again, and is on the disk in a newer state.
            is_history = queued.is_said_once and queued.type != "edited_text_file"
            text = attached_text(queued, record.rendered) if is_history else ""
            return [Message("harness", text, at=at)] if text else []
        texts, images = texts_and_images(queued.prompt)
        origin, is_clients = queued.origin, queued.is_meta or queued.command_mode not in (None, "prompt")
    else:
        texts = [block.text for block in record.blocks if block.type == "text" and block.text]
        images = tuple(url_of({"type": "image", "source": b.source}) for b in record.blocks if b.type == "image")
        origin = record.origin
        is_clients = record.is_meta or record.row_source == "hook" or record.prompt_source == "system"
    kind = origin.get("kind") if isinstance(origin, dict) else None
    if is_clients or kind not in (None, "human"):
        return [Message("harness", text, at=at) for text in texts]
    is_typed = kind == "human" or record.prompt_source == "typed"
    return SPEECH.of_subagent(record.is_sidechain).messages(texts, images, at, is_typed=is_typed)


def attached_text(attachment: Attachment, rendered: Any) -> str:
    """Older clients record only what they made the text from."""
    parts = [part.get("content") for part in rendered if isinstance(part, dict)] if isinstance(rendered, list) else []
    if not parts:
        match attachment.content:
            case {"file": {"content": str(text)}} | str(text):
                parts = [text]
            case list(texts):
                parts = texts
    return "\n".join(text for part in parts for text in texts_and_images(part)[0])


def is_command(record: Record) -> bool:
    """Whether it is a slash command that the user gave to the model."""
    return record.text.lstrip().startswith("<command-") and any(m.origin == "user" for m in messages_of(record, 0))


def texts_and_images(content: Any) -> tuple[list[str], tuple[str, ...]]:
    """Of a string or a list of content blocks."""
    if not isinstance(content, list):
        return ([content] if isinstance(content, str) else []), ()
    blocks = [block for block in content if isinstance(block, dict)]
    texts = [block["text"] for block in blocks if isinstance(block.get("text"), str)]
    return texts, tuple(url_of(block) for block in blocks if block.get("type") == "image")
