"""OpenCode 2's messages, as the entries of version 1. Its database and its export hold the same JSON."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from compact.assistants.opencode.records import Entry, Info, Part, Times, Tokens, ToolState
from compact.history.pictures import url_of

_DENIED_BY_RULE = "Permission denied: "


class _Model(Struct, frozen=True, gc=False):
    id: str = ""
    provider_id: str = field(default="", name="providerID")


class _Problem(Struct, gc=False):
    type: str = ""
    message: str = ""


class _Piece(Struct, gc=False):
    """Of a tool's result, or a file or skill that goes with a prompt."""

    type: str = ""
    text: str | None = None
    mime: str = ""
    name: str | None = None
    data: Any = None


class _State(Struct, gc=False):
    status: str = ""
    input: Any = None
    content: list[_Piece] = []
    error: _Problem | None = None
    metadata: dict[str, Any] | None = None


class Content(Struct, gc=False):
    type: str = ""
    text: str | None = None
    id: str = ""
    name: str = ""
    state: _State | None = None


class Message(Struct, gc=False):
    """The database keeps the first two in columns."""

    id: str = ""
    type: str = ""
    time: Times = Times()
    text: str | None = None
    files: list[_Piece] = []
    skills: list[_Piece] = []
    model: _Model = _Model()
    content: list[Content] = []
    finish: str | None = None
    tokens: Tokens | None = None
    error: dict[str, Any] | None = None
    status: str = ""
    summary: str = ""
    command: str = ""
    output: Any = None


MESSAGE, CONTENT = msgspec.json.Decoder(Message), msgspec.json.Decoder(Content)


def entry_of(message: Message) -> Entry:
    if message.type not in ("assistant", "compaction"):
        return Entry(Info(message.id, "user", message.time), list(_said(message)))
    info = Info(message.id, "assistant", message.time, message.model.id, message.model.provider_id)
    usage = Part("step-finish", tokens=message.tokens)
    if message.type == "compaction":
        info.summary, info.finish = True, "stop" if message.status == "completed" else None
        return Entry(info, [Part("text", message.summary), usage])
    # Unlike version 1, it sends again what a failed answer had said.
    info.finish = None if message.error else message.finish
    return Entry(info, [*map(_part, message.content), usage])


def _said(message: Message) -> Iterator[Part]:
    yield from (Part("text", skill.text, synthetic=True) for skill in message.skills)
    if message.type == "shell":
        output = message.output.get("output") if isinstance(message.output, dict) else ""
        yield Part("text", f"Ran `{message.command}`\n{output}", synthetic=True)
    yield Part("text", message.text, synthetic=message.type != "user")
    for file in message.files:
        if file.mime == "text/plain":
            yield Part("text", _file_text(file), synthetic=True)
        else:
            yield Part(mime=file.mime, url=url_of({"mimeType": file.mime, "data": file.data}))


def _file_text(file: _Piece) -> str:
    try:
        return f"Attached file: {file.name}\n\n{b64decode(file.data).decode(errors='replace')}"
    except (TypeError, ValueError):
        return f"Attached file: {file.name}"


def _part(content: Content) -> Part:
    if (state := content.state) is None:
        return Part(content.type, content.text)
    output = "\n".join(piece.text for piece in state.content if piece.text)
    files = [{"mime": piece.mime} for piece in state.content if piece.type == "file"]
    problem = state.error or _Problem()
    is_typed = problem.type == "permission.rejected" and not problem.message.startswith(_DENIED_BY_RULE)
    error, feedback = f"{problem.message}\n{output}".strip(), problem.message if is_typed else ""
    outcome = ToolState(state.status, state.input, output, error, state.metadata, files, feedback)
    return Part("tool", tool=content.name, call_id=content.id, state=outcome)
