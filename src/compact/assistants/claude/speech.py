"""Tells what a person typed from what Claude Code itself sends in the user's role."""

import re
from collections.abc import Iterator
from typing import Any

from compact.assistants.claude.records import Attachment, Record
from compact.assistants.history_builder import without_questions
from compact.history.steps import Attached, Message, Origin, ToolCall

_HARNESS_TAGS = (
    r"system-reminder|ide_\w+|local-command-\w+|bash-(?:input|stdout|stderr)|task-notification|teammate-message"
    r"|agent-message|user-prompt-submit-hook|session-start-hook|post-tool-use-hook|tick|channel|mcp-resource-update"
)
_LEADING_TAG = re.compile(rf"\s*<({_HARNESS_TAGS})(?: [^>]*)?>")
_BEFORE_TYPED_TEXT = ("system-reminder", "ide_", "local-command-caveat")
_TRAILING_REMINDER = re.compile(r"\n?(?=<system-reminder>)")
_NOTICES = (
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "Base directory for this skill:",
    "Stop hook feedback:",
)
_WHOLE_NOTICE = re.compile(
    r"\[Request interrupted by user[^\]\n]*\]\s*|(\[Image: [^\n]*\]|Continue from where you left off\.)\s*+\Z"
)
"""Whatever goes on after one of these, a person wrote."""
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>(?:(?>.*?<command-args>)(.*)</command-args>)?", re.DOTALL)
_CLIENT_COMMANDS = frozenset(
    f"/{name}"
    for name in ("add-dir", "clear", "compact", "config", "context", "cost", "effort", "exit", "export", "fast",
                 "login", "logout", "mcp", "model", "plugin", "reload-plugins", "rename", "resume", "status", "theme",
                 "compact:status", "compact:wiki")
)  # fmt: skip
_REFUSAL = re.compile(r"The user doesn't want to proceed with this tool use\..{0,300}?the user said:\n(.+)", re.DOTALL)
_ANSWERS = re.compile(
    r"(?:User has answered your questions|Your questions have been answered|The user (?:answered|responded)): "
    r"(.+(?=\. (?:You can now continue|Read the answers carefully))|.+)",
    re.DOTALL,
)


def split_speech(text: str) -> Iterator[tuple[Origin, str]]:
    """The parts of one text in the user's role, each with its author."""
    while opening := _LEADING_TAG.match(text):
        end = _end_of_tag(text, opening[1]) if opening[1].startswith(_BEFORE_TYPED_TEXT) else len(text)
        yield "harness", text[:end]
        text = text[end:].lstrip("\n")
    if notice := _WHOLE_NOTICE.match(text):
        yield "harness", notice[0]
        text = text[notice.end() :]
    if text.startswith(_NOTICES):
        yield "harness", text
    elif text.lstrip().startswith("<command-") and (command := _COMMAND.search(text)):
        typed = f"{command[1]} {command[2] or ''}".strip()
        # A command that the client runs by itself is written name first; one that is a prompt, message first.
        is_clients = command[1] in _CLIENT_COMMANDS or (typed == command[1] and not command.start())
        yield ("harness" if is_clients else "user"), typed
    elif text.rstrip().endswith("</system-reminder>") and (reminder := _TRAILING_REMINDER.search(text)):
        yield "user", text[: reminder.start()]
        yield "harness", text[reminder.end() :]
    elif text.strip():
        yield "user", text


def _end_of_tag(text: str, tag: str) -> int:
    """The text inside may imitate a closing tag. If the tags do not pair up, everything to the last one is inside."""
    closing = f"</{tag}>"
    if text.count(f"<{tag}") == text.count(closing):
        return text.find(closing) + len(closing)
    return last + len(closing) if (last := text.rfind(closing)) >= 0 else len(text)


def messages_of(record: Record, at: float) -> Iterator[Message]:
    """The text of a user record, of a prompt that was typed while a turn ran, or of what the client attached."""
    if queued := record.attachment:
        if queued.type != "queued_command":
            # A changed file is sent again and again, and is on the disk in a newer state.
            is_history = queued.is_said_once and queued.type != "edited_text_file"
            if is_history and (text := _attached_text(queued, record.rendered)):
                yield (Message if queued.type == "hook_additional_context" else Attached)("harness", text, at=at)
            return
        texts, images = texts_and_images(queued.prompt)
        is_typed = queued.command_mode in (None, "prompt") and not queued.is_meta and _is_human(queued.origin)
    else:
        texts = [block.text for block in record.blocks if block.type == "text" and block.text]
        images = sum(block.type == "image" for block in record.blocks)
        is_typed = not record.is_meta and record.row_source != "hook" and _is_human(record.origin)
    if not is_typed:
        yield from (Message("harness", text, at=at) for text in texts)
        return
    parts = [part for text in texts for part in split_speech(text)]
    yield from (Message(origin, text, at=at) for origin, text in parts if origin == "harness")
    typed = [text for origin, text in parts if origin == "user"]
    if typed or images:
        yield Message("agent" if record.is_sidechain else "user", "\n".join(typed), images, at)


def _attached_text(attachment: Attachment, rendered: Any) -> str:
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


def words_in_result(call: ToolCall) -> str:
    """What the user typed when refusing a tool call or answering a question. The client sends it as the result."""
    if call.result is None:
        return ""
    if call.name == "AskUserQuestion" and (answers := _ANSWERS.match(call.result.text)):
        return without_questions(answers[1], call.input.get("questions"))
    # A failed command's output follows its exit code, but an MCP server writes the whole of its errors.
    can_be_trusted = call.result.is_error and not call.name.startswith("mcp__")
    refusal = _REFUSAL.match(call.result.text) if can_be_trusted else None
    return next(split_speech(refusal[1]), ("", ""))[1] if refusal else ""


def texts_and_images(content: Any) -> tuple[list[str], int]:
    """Of a string or a list of content blocks."""
    if not isinstance(content, list):
        return ([content] if isinstance(content, str) else []), 0
    blocks = [block for block in content if isinstance(block, dict)]
    texts = [block["text"] for block in blocks if isinstance(block.get("text"), str)]
    return texts, sum(block.get("type") == "image" for block in blocks)


def _is_human(origin: Any) -> bool:
    return not isinstance(origin, dict) or origin.get("kind") in (None, "human")
