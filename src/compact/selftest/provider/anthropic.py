"""Anthropic's Messages API."""

import json
import uuid
from collections.abc import Iterator

from compact.selftest.provider.anthropic_rules import refusal, signature
from compact.selftest.provider.script import Rejected, Reply, Request, ScriptedProvider, tokens_of
from compact.selftest.provider.server import Answer, Json


class Anthropic(ScriptedProvider):
    def answer(self, request: Request) -> Answer:
        return {"input_tokens": tokens_of(request.body)} if "/count_tokens" in request.path else super().answer(request)

    def check(self, request: Request) -> None:
        if why := refusal(request.body):
            raise Rejected(why)

    def response_headers(self) -> dict[str, str]:
        return request_id()

    def render(self, request: Request, reply: Reply) -> Answer:
        # On Windows without Git Bash, Claude Code has the second.
        offered = [tool.get("name") for tool in request.body.get("tools") or ()]
        shell = "PowerShell" if "PowerShell" in offered and "Bash" not in offered else "Bash"
        calls = [*((shell, {"command": command}) for command in reply.commands), *reply.calls]
        content: list[Json] = [{"type": "thinking", "thinking": reply.thinking}] if reply.thinking else []
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        content += [{"type": "tool_use", "name": name, "input": arguments} for name, arguments in calls]
        usage = {
            "input_tokens": request.prompt_tokens - request.cached_tokens,
            "cache_read_input_tokens": request.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": request.output_tokens,
        }
        message = message_of(request.body, content, usage)
        return list(events(message)) if request.body.get("stream") else message


def request_id() -> dict[str, str]:
    return {"request-id": _fresh_id("req")}


def message_of(body: Json, content: list[Json], usage: Json) -> Json:
    """The answer to that request, with its thinking signed and its calls numbered."""
    return {
        "id": _fresh_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [_finished(block, body) for block in content],
        "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
        "stop_sequence": None,
        "usage": usage,
    }


def _fresh_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _finished(block: Json, body: Json) -> Json:
    if block["type"] == "thinking":
        return block | {"signature": signature(body, block["thinking"])}
    return {"id": _fresh_id("toolu")} | block if block["type"] == "tool_use" else block


def events(message: Json) -> Iterator[Json]:
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] == "thinking":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        else:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}
