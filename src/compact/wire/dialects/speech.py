"""The text of a message in Messages or Chat Completions, and who wrote it."""

import json
import re
from collections.abc import Iterator

from compact.assistants.claude.speech import split_speech
from compact.history.steps import Message, Origin
from compact.wire.bodies import Item
from compact.wire.dialects.base import parts_of

MID_TURN_NOTICE = "The user sent a new message while you were working:"

_ATTACHMENTS = ("image", "image_url", "document", "file", "input_audio")
_TYPED_MID_TURN = re.compile(
    rf"(?:<system-reminder>\n)?{MID_TURN_NOTICE}\n(.+?)"
    r"\n\n(?:This is how Claude Code surfaces|IMPORTANT: After completing)[^\n]*(?:\n</system-reminder>)?\s*",
    re.DOTALL,
)


def text_and_attachments(item: Item) -> tuple[str, int]:
    if isinstance(content := item.get("content"), str):
        return content, 0
    parts = parts_of(item)
    return "\n".join(_texts(parts)), sum(part["type"] in _ATTACHMENTS for part in parts)


def messages_in(item: Item) -> Iterator[Message]:
    """Of a message that is not the model's. Tool results are left out."""
    text, attachments = text_and_attachments(item)
    if not (text or attachments):
        return
    if item["role"] != "user":
        if text:
            yield Message("harness", text)
        return
    speech = [piece for part in parts_of(item) for text in _texts([part]) for piece in _speech(part, text)]
    yield from (Message(origin, text) for origin, text in speech if origin == "harness")
    typed = [text for origin, text in speech if origin == "user"]
    if typed or attachments:
        yield Message("user", "\n".join(typed), attachments)


def _speech(part: Item, text: str) -> Iterator[tuple[Origin, str]]:
    if part["type"] != "text":
        yield "harness", text
    elif typed := _TYPED_MID_TURN.fullmatch(text):
        yield "user", typed[1]
    else:
        yield from split_speech(text)


def _texts(parts: list[Item]) -> Iterator[str]:
    for part in parts:
        if part["type"] == "text":
            yield part["text"]
        elif part["type"] == "document" and part["source"]["type"] == "text":
            yield part["source"]["data"]
        elif part["type"] == "search_result":
            yield json.dumps({key: part.get(key) for key in ("source", "title", "content")}, ensure_ascii=False)
