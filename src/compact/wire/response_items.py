"""Items of OpenAI's Responses API, as steps. Codex stores them as it sends them."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise

import msgspec
from msgspec.structs import replace

from compact.history.pictures import url_of
from compact.history.speech import Speech
from compact.history.steps import Message, Origin, Step, ToolCall, ToolResult
from compact.wire.bodies import Item

METADATA = "internal_chat_message_metadata_passthrough"
"""Where Codex notes who wrote each part of an item."""

OPAQUE_SUMMARIES = ("compaction", "compaction_summary", "context_compaction")
_SETTINGS = ("additional_tools", "configuration_update")
_OTHER_KINDS = ("message", "agent_message", "reasoning", "ghost_snapshot", "item_reference", "compaction_trigger")

_IMAGE_FRAME = re.compile(r"</?image( name=.*)?>")
_EXIT_CODE = re.compile(r'(?:^Process exited with code |^Exit code: |"exit_code": ?)(-?\d+)', re.MULTILINE)
_FAILURE = re.compile(
    r"(apply_patch verification|Script|\w+(_command| spawn)) failed|aborted|failed to parse|unsupported( \w+)* call"
)
_STATUS_CHARS = 400


def kind_of(item: Item) -> str:
    return str(item.get("type") or "message")


def is_known(item: Item) -> bool:
    kind = kind_of(item)
    return kind in (*_OTHER_KINDS, *_SETTINGS, *OPAQUE_SUMMARIES) or kind.endswith(("_call", "_output"))


def is_by_model(item: Item) -> bool:
    kind = kind_of(item)
    return kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"


def step_starts(items: Sequence[Item], breaks: Container[int] = ()) -> list[int]:
    """The index of each step's first item. `breaks` are the indices before which a call is known to have ended."""
    return [
        index
        for index, item in enumerate(items)
        if is_by_model(item) and (index == 0 or index in breaks or not is_by_model(items[index - 1]))
    ]


def steps_of(items: Sequence[Item], starts: Sequence[int], ids: Sequence[str], speech: Speech) -> list[Step]:
    """One step for each start. What precedes the first is the opening: see `messages_of`."""
    spans = list(pairwise([*starts, len(items)]))
    made_in: dict[str, tuple[int, int]] = {}
    results: dict[int, ToolResult] = {}
    joined: set[int] = set()
    for number, (start, end) in enumerate(spans):
        for index in range(start, end):
            item = items[index]
            if kind_of(item).endswith("_call"):
                made_in[_call_id(item)] = number, index
            elif kind_of(item).endswith("_output") and _call_id(item) in made_in:
                first, call_index = made_in[_call_id(item)]
                results[call_index] = _result(item, results.get(call_index))
                joined.update(range(first + 1, number + 1))
    return [
        Step(
            step_id,
            text="\n\n".join(_text(i.get("content")) for i in items[start:end] if i.get("role") == "assistant"),
            thinking="\n\n".join(filter(None, map(_thinking, items[start:end]))),
            calls=tuple(
                _call(items[index], results.get(index))
                for index in range(start, end)
                if kind_of(items[index]).endswith("_call")
            ),
            after=tuple(message for item in items[start:end] for message in messages_of(item, speech)),
            joined=number in joined,
        )
        for number, (step_id, (start, end)) in enumerate(zip(ids, spans, strict=True))
    ]


def messages_of(item: Item, speech: Speech, at: float = 0) -> list[Message]:
    """What this item says to the model, apart from tool results. One item may hold text of several origins."""
    if kind_of(item) not in ("message", "agent_message") or is_by_model(item):
        return []
    said: list[Message] = []
    for index, part in enumerate(_parts(item.get("content"))):
        text, images, origin = _text([part]), _images([part]), _marked_origin(item, index)
        if origin in ("user", None):
            said += speech.messages([text], images, at, is_typed=origin == "user")
        else:
            said.append(Message(origin, text, len(images), at, images))
    return [_as_one(list(group)) for _, group in groupby(said, key=lambda message: message.origin)]


def _as_one(messages: list[Message]) -> Message:
    text, images = "\n".join(m.text for m in messages if m.text), tuple(url for m in messages for url in m.pictures)
    return replace(messages[0], text=text, images=len(images), pictures=images)


def is_request(item: Item, speech: Speech) -> bool:
    """Whether a person or another agent wrote any of it."""
    return any(message.origin != "harness" for message in messages_of(item, speech))


def outlasts_cuts(item: Item, speech: Speech) -> bool:
    """Tools, instructions and environment, which a client says only once; and what no block can repeat."""
    parts = _parts(item.get("content"))
    if kind_of(item) == "agent_message":
        return is_request(item, speech) and any(part.get("type") == "encrypted_content" for part in parts)
    if kind_of(item) in (*_SETTINGS, *OPAQUE_SUMMARIES):
        return True
    if item.get("role") in ("developer", "system"):
        return not ((text := _text(parts[:1])).lstrip().startswith("<") and speech.is_notice(text))
    standing = item.get("role") == "user" and any(speech.is_standing(_text([part])) for part in parts)
    return standing and not is_request(item, speech)


def without_thinking(item: Item) -> Item | None:
    """The provider rejects an item that still has its id but not the reasoning that it came with."""
    if kind_of(item) == "reasoning":
        return None
    return {key: value for key, value in item.items() if key != "id"} if is_by_model(item) else item


def block_item(block: str) -> Item:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": block}]}


def pictures_item(urls: Sequence[str]) -> Item:
    return {"type": "message", "role": "user", "content": [{"type": "input_image", "image_url": url} for url in urls]}


def _marked_origin(item: Item, index: int) -> Origin | None:
    """Who wrote that part of it, if the item's fields tell."""
    if kind_of(item) == "agent_message":
        return "agent" if str(item.get("recipient")).startswith(f"{item.get('author')}/") else "harness"
    if item.get("role") != "user":
        return "harness"
    try:
        content_kind = str(item[METADATA]["content_item_kinds"][index])
    except (LookupError, TypeError):
        return None
    return None if content_kind == "unknown" else "user" if content_kind.startswith("user.") else "harness"


def _parts(content: object) -> list[Item]:
    if isinstance(content, str):
        return [{"text": content}]
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _texts(content: object) -> Iterator[str]:
    for part in _parts(content):
        text = part.get("text") or part.get("refusal")
        if isinstance(text, str) and not _IMAGE_FRAME.fullmatch(text):
            yield text


def _text(content: object, separator: str = "") -> str:
    return content if isinstance(content, str) else separator.join(_texts(content))


def _images(content: object) -> tuple[str, ...]:
    return tuple(url_of(part) for part in _parts(content) if part.get("type") == "input_image")


def _thinking(item: Item) -> str:
    if kind_of(item) != "reasoning":
        return ""
    return "\n\n".join([*_texts(item.get("summary")), *_texts(item.get("content"))])


def _call_id(item: Item) -> str:
    return str(item.get("call_id") or item.get("id") or "")


def _call(item: Item, result: ToolResult | None) -> ToolCall:
    arguments = item.get("arguments") or item.get("input") or item.get("action") or {}
    if kind_of(item) == "function_call" and isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = msgspec.json.decode(arguments, type=Item)
    name = str(item.get("name") or kind_of(item).removesuffix("_call"))
    if (namespace := str(item.get("namespace"))).startswith("mcp__"):
        name = f"{namespace.rstrip('_')}__{name}"
    return ToolCall(_call_id(item), name, arguments if isinstance(arguments, dict) else {"input": arguments}, result)


def _result(item: Item, earlier: ToolResult | None) -> ToolResult:
    """A script may answer its call more than once."""
    output = item.get("output", item.get("tools"))
    as_text = kind_of(item) != "tool_search_output" and not isinstance(output, dict)
    text = _text(output) if as_text else json.dumps(output, ensure_ascii=False)
    images = (*(earlier.pictures if earlier else ()), *_images(output))
    if earlier:
        return ToolResult(f"{earlier.text}\n{text}", earlier.is_error or _failed(text), len(images), pictures=images)
    return ToolResult(text, _failed(text), len(images), pictures=images)


def _failed(text: str) -> bool:
    """Results carry no flag. The exit code is in a header that repeats the command, or in JSON around the output."""
    header = text.partition("\nOutput:\n")[0] if text.startswith("Command: ") else text[:_STATUS_CHARS]
    code = _EXIT_CODE.search(text[-_STATUS_CHARS:] if text.startswith('{"output":') else header)
    return bool(_FAILURE.match(text) or (code and code[1] != "0"))
