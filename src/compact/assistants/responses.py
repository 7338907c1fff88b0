"""Items of OpenAI's Responses API, as Codex stores and sends them: to steps, and with a cut spliced in. No I/O."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any

import msgspec

from compact.assistants.history_builder import json_in, numbered_answers
from compact.history.cuts import marked_cut_id
from compact.history.steps import Message, Origin, Step, ToolCall, ToolResult

Item = dict[str, Any]

METADATA = "internal_chat_message_metadata_passthrough"
"""Where Codex notes who wrote each part of an item."""

_OPAQUE_SUMMARIES = ("compaction", "compaction_summary", "context_compaction")
_SETTINGS = ("additional_tools", "configuration_update")
_OTHER_KINDS = ("message", "agent_message", "reasoning", "ghost_snapshot", "item_reference", "compaction_trigger")

_STANDING_TEXT = re.compile(r"\s*(# AGENTS\.md instructions|<(environment_context|user_instructions|skill)>)")
_PASSING_TEXT = re.compile(
    r"\s*(<(turn_aborted|user_shell_command|user_action|hook_prompt|recommended_plugins|goal_context|heartbeat"
    r"|codex_internal_context|[a-z_]+_(notification|notice|reminder))[ >]"
    r"|Warning: (apply_patch was requested via|The maximum number of unified exec|Your account was flagged))"
)
_SUMMARY_START = "Another language model started to solve this problem"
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
    return kind in (*_OTHER_KINDS, *_SETTINGS, *_OPAQUE_SUMMARIES) or kind.endswith(("_call", "_output"))


def is_by_model(item: Item) -> bool:
    kind = kind_of(item)
    return kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"


def is_request(item: Item) -> bool:
    """Whether a person or a parent agent wrote any of it."""
    return any(message.origin != "harness" for message in messages_of(item))


def step_starts(items: Sequence[Item], breaks: Container[int] = ()) -> list[int]:
    """The index of each step's first item. `breaks` are the indices before which a call is known to have ended."""
    return [
        index
        for index, item in enumerate(items)
        if is_by_model(item) and (index == 0 or index in breaks or not is_by_model(items[index - 1]))
    ]


def steps_of(items: Sequence[Item], starts: Sequence[int], ids: Sequence[str]) -> list[Step]:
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
            after=tuple(message for item in items[start:end] for message in messages_of(item)),
            joined=number in joined,
        )
        for number, (step_id, (start, end)) in enumerate(zip(ids, spans, strict=True))
    ]


def messages_of(item: Item) -> list[Message]:
    """What this item says to the model, apart from tool results. One item may hold text of several origins."""
    if kind_of(item) not in ("message", "agent_message") or is_by_model(item):
        return []
    parts = [(_origin(item, index, part), part) for index, part in enumerate(_parts(item.get("content")))]
    groups = [(origin, [part for _, part in pairs]) for origin, pairs in groupby(parts, key=lambda pair: pair[0])]
    return [Message(origin, _text(group, "\n"), _images(group)) for origin, group in groups]


def answers_in(step: Step) -> tuple[Message, ...]:
    """What the user replied to Codex's questions. It is sent as the result."""
    said = []
    for call in step.calls:
        match json_in(call.result) if call.name == "request_user_input" else None:
            case {"answers": dict(by_id)}:
                questions = _parts(call.input.get("questions"))
                chosen = (_strings_under(by_id.get(str(question.get("id"))), "answers") for question in questions)
                said.append(numbered_answers(map("; ".join, chosen)))
    return tuple(Message("user", text) for text in said if text)


def _strings_under(value: object, key: str) -> list[str]:
    found = value.get(key) if isinstance(value, dict) else None
    return list(map(str, found)) if isinstance(found, list) else []


def outlasts_cuts(item: Item) -> bool:
    """Tools, instructions and environment, which a client says only once; and what no block can repeat."""
    parts = _parts(item.get("content"))
    if kind_of(item) == "agent_message":
        return is_request(item) and any(part.get("type") == "encrypted_content" for part in parts)
    if kind_of(item) in (*_SETTINGS, *_OPAQUE_SUMMARIES):
        return True
    if item.get("role") in ("developer", "system"):
        return not _PASSING_TEXT.match(_text(parts[:1]))
    standing = item.get("role") == "user" and any(_STANDING_TEXT.match(_text([part])) for part in parts)
    return standing and not is_request(item)


def without_thinking(item: Item) -> Item | None:
    """The provider rejects an item that still has its id but not the reasoning that it came with."""
    if kind_of(item) == "reasoning":
        return None
    return {key: value for key, value in item.items() if key != "id"} if is_by_model(item) else item


def head_length(items: Sequence[Item]) -> int:
    """How many items no cut touches: all up to the first request, or up to the first step if there is none."""
    for index, item in enumerate(items):
        if is_by_model(item) or is_request(item):
            return index + (not is_by_model(item))
    return len(items)


def block_item(block: str) -> Item:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": block}]}


def splice(head: Sequence[Item], dropped: Sequence[Item], blocks: Sequence[Item], tail: Sequence[Item]) -> list[Item]:
    """The context after a cut. What outlasts it follows the blocks, so that earlier blocks stay a cached prefix."""
    lasting = {wording(item): item for item in reversed(dropped) if outlasts_cuts(item)}
    kept = list(reversed(lasting.values()))
    return [
        *head,
        *(item for item in kept if kind_of(item) in _OPAQUE_SUMMARIES),
        *blocks,
        *(item for item in kept if kind_of(item) not in _OPAQUE_SUMMARIES),
        *filter(None, map(without_thinking, tail)),
    ]


def wording(item: Item) -> str:
    """The same for items that tell the model the same."""
    return json.dumps({key: value for key, value in item.items() if key not in ("id", METADATA)}, sort_keys=True)


def native_summary_of(items: Sequence[Item]) -> str:
    """The summary among the items with which Codex replaced its history, unless the provider encrypted it."""
    texts = (_text(item.get("content")) for item in reversed(items) if item.get("role") == "user")
    return next((text for text in texts if text.startswith(_SUMMARY_START)), "")


def _origin(item: Item, index: int, part: Item) -> Origin:
    if kind_of(item) == "agent_message":
        return "agent" if str(item.get("recipient")).startswith(f"{item.get('author')}/") else "harness"
    if item.get("role") != "user":
        return "harness"
    try:
        content_kind = str(item[METADATA]["content_item_kinds"][index])
    except (LookupError, TypeError):
        content_kind = "unknown"
    if content_kind != "unknown":
        return "user" if content_kind.startswith("user.") else "harness"
    text = _text([part])
    # The program's tagged text is closed by a tag; a person who pastes some goes on writing.
    tagged = (_STANDING_TEXT.match(text) or _PASSING_TEXT.match(text)) and text.rstrip().endswith(">")
    warning = text.startswith("Warning") and _PASSING_TEXT.match(text)
    return "harness" if tagged or warning or text.startswith(_SUMMARY_START) or marked_cut_id(text) else "user"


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


def _images(content: object) -> int:
    return sum(part.get("type") == "input_image" for part in _parts(content))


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
    if earlier:
        return ToolResult(
            f"{earlier.text}\n{text}", earlier.is_error or _failed(text), earlier.images + _images(output)
        )
    return ToolResult(text, _failed(text), _images(output))


def _failed(text: str) -> bool:
    """Results carry no flag. The exit code is in a header that repeats the command, or in JSON around the output."""
    header = text.partition("\nOutput:\n")[0] if text.startswith("Command: ") else text[:_STATUS_CHARS]
    code = _EXIT_CODE.search(text[-_STATUS_CHARS:] if text.startswith('{"output":') else header)
    return bool(_FAILURE.match(text) or (code and code[1] != "0"))
