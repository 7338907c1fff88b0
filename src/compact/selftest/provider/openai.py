"""OpenAI's Responses and Chat Completions.

with OpenAI() as provider:              # the base URL is provider.url + "/v1"
    provider.script(run("seq 100"), say("Counted."))
    ...
    assert not provider.rejections and "99" in provider.requests[-1].text
"""

import json
from collections.abc import Callable
from itertools import pairwise

from compact.selftest.provider.script import Rejected, Reply, Request, ScriptedProvider, tokens_of
from compact.selftest.provider.server import Answer, Json

_SHELL_TOOLS: dict[str, Callable[[str], Json | str]] = {
    "exec_command": lambda command: {"cmd": command, "login": False},
    "shell_command": lambda command: {"command": command, "login": False},
    "exec": lambda command: f"text((await tools.exec_command({{cmd: {json.dumps(command)}, login: false}})).output)",
    "shell": lambda command: {"command": command},
    "terminal": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "Runs a command"},
}
_PAIRED_CALLS = ("function_call", "custom_tool_call")


class OpenAI(ScriptedProvider):
    def __init__(self, window_tokens: int | None = None) -> None:
        super().__init__(window_tokens)
        self._reasoning_before: dict[str | None, str] = {}

    def wants_scripted_reply(self, request: Request) -> bool:
        compacting = '"compaction"' in request.headers.get("x-codex-turn-metadata", "")
        return request.offers_tools and not compacting

    def check(self, request: Request) -> None:
        if not request.items:
            raise Rejected("The conversation is empty.")
        if "messages" in request.body:
            _check_chat_pairs(request.items)
        else:
            _check_response_pairs(request.items)
            self._check_reasoning(request.items)

    def render(self, request: Request, reply: Reply) -> Answer:
        return (_chat if "messages" in request.body else self._response)(request, reply)

    def _check_reasoning(self, items: list[Json]) -> None:
        ids = [item["id"] for item in items if item.get("id")]
        if len(ids) != len(set(ids)):
            raise Rejected("Duplicate item found. Remove duplicate items from your input and try again.")
        for item, following in pairwise([*items, {"role": "user"}]):
            by_model = following.get("role") == "assistant" or following.get("type", "").endswith(
                ("_call", "reasoning")
            )
            if item.get("type") == "reasoning" and not by_model:
                raise Rejected("Item of type 'reasoning' was provided without its required following item.")
            if (reasoning_id := self._reasoning_before.get(item.get("id"))) and reasoning_id not in ids:
                raise Rejected(f"Item '{item['id']}' was provided without its required 'reasoning' item.")

    def _response(self, request: Request, reply: Reply) -> Answer:
        output = _output_items(request, reply)
        if output and output[0]["type"] == "reasoning":
            self._reasoning_before.update((item["id"], output[0]["id"]) for item in output[1:])
        usage = {
            "input_tokens": request.prompt_tokens,
            "input_tokens_details": {"cached_tokens": request.cached_tokens},
            "output_tokens": request.output_tokens,
            "output_tokens_details": {"reasoning_tokens": tokens_of(reply.thinking)},
            "total_tokens": request.prompt_tokens + request.output_tokens,
        }
        head = {"id": f"resp_{request.id}", "object": "response", "created_at": 0, "model": request.body.get("model")}
        response = {**head, "status": "completed", "output": output, "usage": usage}
        if not request.body.get("stream"):
            return response
        return [
            {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
            *(
                {"type": f"response.output_item.{stage}", "output_index": index, "item": item}
                for index, item in enumerate(output)
                for stage in ("added", "done")
            ),
            {"type": "response.completed", "response": response},
        ]


def _check_response_pairs(items: list[Json]) -> None:
    unanswered = set[str]()
    for item in items:
        kind = item.get("type", "message")
        if kind in _PAIRED_CALLS:
            unanswered.add(item["call_id"])
        elif kind.removesuffix("_output") in _PAIRED_CALLS:
            if item["call_id"] not in unanswered:
                raise Rejected(f"No tool call found for function call output with call_id {item['call_id']}.")
            unanswered.remove(item["call_id"])
    if unanswered:
        raise Rejected(f"No tool output found for function call {min(unanswered)}.")


def _check_chat_pairs(messages: list[Json]) -> None:
    unanswered = set[str]()
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                raise Rejected("Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            raise Rejected("An assistant message with 'tool_calls' must be followed by tool messages for each id.")
        else:
            unanswered = {call["id"] for call in message.get("tool_calls") or ()}


def _tool_calls(request: Request, reply: Reply) -> list[tuple[str, Json | str]]:
    offered = json.dumps([request.body.get("tools"), [item.get("tools") for item in request.items]])
    shell = next((name for name in _SHELL_TOOLS if f'"name": "{name}"' in offered), "bash")
    return [*((shell, _SHELL_TOOLS[shell](command)) for command in reply.commands), *reply.calls]


def _output_items(request: Request, reply: Reply) -> list[Json]:
    if request.items[-1].get("type") == "compaction_trigger":
        return [{"type": "compaction", "id": f"cmp_{request.id}", "encrypted_content": request.id}]
    items: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        items.append({"type": "reasoning", "id": f"rs_{request.id}", "summary": summary, "encrypted_content": "ZW5j"})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items.append({"type": "message", "id": f"msg_{request.id}", "role": "assistant", "content": content})
    for index, (qualified_name, arguments) in enumerate(_tool_calls(request, reply)):
        namespace, _, name = qualified_name.rpartition("/")
        call = {"call_id": f"call_{request.id}{index}", "name": name, **({"namespace": namespace} if namespace else {})}
        if isinstance(arguments, str):
            call |= {"type": "custom_tool_call", "id": f"ctc_{request.id}{index}", "input": arguments}
        else:
            call |= {"type": "function_call", "id": f"fc_{request.id}{index}", "arguments": json.dumps(arguments)}
            call["status"] = "completed"
        items.append(call)
    return items


def _chat(request: Request, reply: Reply) -> Answer:
    calls = [
        {"id": f"call_{request.id}{i}", "type": "function", "function": {"name": name, "arguments": json.dumps(value)}}
        for i, (name, value) in enumerate(_tool_calls(request, reply))
    ]
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    usage = {
        "prompt_tokens": request.prompt_tokens,
        "prompt_tokens_details": {"cached_tokens": request.cached_tokens},
        "completion_tokens": request.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": tokens_of(reply.thinking)},
        "total_tokens": request.prompt_tokens + request.output_tokens,
    }
    head = {"id": f"chatcmpl-{request.id}", "created": 0, "model": request.body["model"]}
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not request.body.get("stream"):
        message |= {"tool_calls": calls} if calls else {}
        return {**head, "object": "chat.completion", "choices": [{**end, "message": message}], "usage": usage}
    head["object"] = "chat.completion.chunk"
    deltas: list[Json] = [message, *({"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls))]
    events = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({**head, "choices": [{**end, "delta": {}}]})
    if (request.body.get("stream_options") or {}).get("include_usage"):
        events.append({**head, "choices": [], "usage": usage})
    return [*events, "[DONE]"]
