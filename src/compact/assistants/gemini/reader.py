"""A chat's messages as steps."""

import json
import re
from bisect import bisect_left
from itertools import pairwise

import msgspec

from compact.assistants.gemini.chat import Chat
from compact.assistants.gemini.records import Json, Tokens, images_in, objects_in, text_of
from compact.assistants.gemini.speech import HINT, SPEECH
from compact.assistants.jsonl import unix_seconds
from compact.history.speech import Speech
from compact.history.steps import CommandText, Compaction, History, Message, Step, ToolCall, ToolResult
from compact.history.usage import Usage

_FAILED_COMMAND = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_SPILL_PATH = re.compile(r"For full output see: ([^\n]+)")
_STATUS_CHARS = 500


def read_history(chat: Chat) -> History:
    entries = list(chat.entries.values())
    messages = [entry.message for entry in entries]
    starts = [index for index, message in enumerate(messages) if message["type"] == "gemini"]
    positions = [entries[start].position for start in starts]
    speech = SPEECH.of_subagent(chat.session.parent_id)
    return History(
        chat.session,
        _said(messages[: starts[0]] if starts else messages, speech),
        tuple(
            _step(messages[start], messages[start + 1 : end], speech)
            for start, end in pairwise([*starts, len(messages)])
        ),
        tuple(
            Compaction(
                bisect_left(positions, r.position), bisect_left(positions, r.kept_position), r.summary, r.cut_id, r.at
            )
            for r in chat.replacements
            if chat.is_in_force(r)
        ),
    )


def _step(reply: Json, following: list[Json], speech: Speech) -> Step:
    """The client sends the results in the next user message, or those in the reply if it has recorded none."""
    content = objects_in(reply.get("content"))
    calls = objects_in(reply.get("toolCalls")) or _under("functionCall", content)
    sent = [part for message in following for part in objects_in(message.get("content"))]
    thoughts = [f"**{t.get('subject')}** {t.get('description')}" for t in objects_in(reply.get("thoughts"))]
    made, at = tuple(_call(call, sent) for call in calls), unix_seconds(reply.get("timestamp"))
    return Step(
        str(reply["id"]),
        text_of(content),
        "\n\n".join(thoughts or (str(part.get("text")) for part in content if part.get("thought"))),
        made,
        (*speech.answers(made, at), *_said(following, speech)),
        at,
        str(reply.get("model") or ""),
        "google",
        _usage(reply),
    )


def _said(messages: list[Json], speech: Speech) -> tuple[Message, ...]:
    """Text that travels beside tool results came from the tools. A hint typed meanwhile goes before them all."""
    said = []
    for message in messages:
        content, at = objects_in(message.get("content")), unix_seconds(message.get("timestamp"))
        if HINT.fullmatch(hint := text_of(content[:1])):
            said += SPEECH.messages([hint], at=at)
            content = content[1:]
        text, images = text_of(content).strip(), images_in(content)
        if not _under("functionResponse", content):
            spoken, typed = speech.messages([text], images, at), text_of(message.get("displayContent"))
            if typed.startswith("/") and spoken and spoken[-1].origin == "user" and not text.startswith(typed):
                # The text is what a custom command stands for.
                request = Message("user", typed, len(images), at, images)
                spoken[-1:] = [request, CommandText("harness", spoken[-1].text, at=at)]
            said += spoken
        elif text:
            said.append(Message("harness", text, len(images), at, images))
    return tuple(said)


def _call(call: Json, sent: list[Json]) -> ToolCall:
    stored = objects_in(call.get("result"))
    answers = (answer for answer in _under("functionResponse", sent + stored) if answer.get("id") == call.get("id"))
    answer = next(answers, {"response": text_of(stored)} if stored else None)
    arguments = call.get("args") if isinstance(call.get("args"), dict) else {}
    result = _result(answer, call, images_in(stored)) if answer else None
    return ToolCall(str(call.get("id") or ""), str(call.get("name") or ""), arguments or {}, result)


def _result(answer: Json, call: Json, images: tuple[str, ...]) -> ToolResult:
    is_error = call.get("status") in ("error", "cancelled")
    match answer.get("response"):
        case {"error": str(text)}:
            is_error = True
        case {"output": str(text)} | str(text):
            is_error |= call.get("name") == "run_shell_command" and bool(_FAILED_COMMAND.search(text[-_STATUS_CHARS:]))
        case other:
            text = json.dumps(other, ensure_ascii=False)
    spilled = _SPILL_PATH.search(text[:_STATUS_CHARS])
    images += images_in(answer.get("parts"))
    return ToolResult(text, is_error, len(images), spilled[1] if spilled else "", images)


def _under(key: str, parts: list[Json]) -> list[Json]:
    return [part[key] for part in parts if isinstance(part.get(key), dict)]


def _usage(reply: Json) -> Usage | None:
    try:
        return msgspec.convert(reply.get("tokens"), Tokens, strict=False).usage()
    except ValueError:
        return None
