"""What the Messages API refuses, after its documentation."""

import json
from collections.abc import Iterator
from hashlib import sha256

from compact.selftest.provider.server import Json

MAX_BREAKPOINTS = 4
THINKING = ("thinking", "redacted_thinking")
BLOCK_KEYS = {
    "text": {"text", "citations", "cache_control"},
    "image": {"source", "cache_control"},
    "document": {"source", "title", "context", "citations", "cache_control"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input", "caller", "cache_control"},
    "tool_result": {"tool_use_id", "content", "is_error", "cache_control"},
}


def blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def prompt_of(body: Json) -> list[tuple[str, Json]]:
    """The prompt in the order that the model reads it, as (role, block)."""
    tools = [("tools", tool) for tool in body.get("tools") or [] if not tool.get("defer_loading")]
    system = [("instructions", block) for block in blocks({"content": body.get("system")})]
    # The API strips Claude Code's attribution block, which changes with the first message.
    system = [part for part in system if not part[1]["text"].startswith("x-anthropic-billing-header:")]
    return tools + system + [(message["role"], block) for message in body["messages"] for block in blocks(message)]


def canonical(role: str, block: Json) -> str:
    """Equal for blocks that the provider takes as equal: key order and breakpoints do not count."""
    block = {key: value for key, value in block.items() if key != "cache_control"}
    if block.get("type") == "tool_result":
        block["content"] = [{k: v for k, v in part.items() if k != "cache_control"} for part in blocks(block)]
    return json.dumps([role, block], sort_keys=True, ensure_ascii=False)


def breakpoints(body: Json) -> dict[int, int]:
    """The lifetime asked for at each marked place of the prompt."""
    prompt = prompt_of(body)
    marks = {index: block["cache_control"] for index, (_, block) in enumerate(prompt) if block.get("cache_control")}
    if body.get("cache_control"):
        marks.setdefault(len(prompt) - 1, body["cache_control"])
    return {index: 3600 if mark.get("ttl") == "1h" else 300 for index, mark in marks.items()}


def chained(digest: str, *parts: str) -> str:
    return sha256("\0".join((digest, *parts)).encode(errors="surrogatepass")).hexdigest()[:32]


def signature(body: Json, thought: str) -> str:
    """Binds a thought to all that came before it, except other thoughts: the oldest of those may be left out."""
    digest = ""
    for role, block in prompt_of(body):
        if block.get("type") not in THINKING:
            digest = chained(digest, canonical(role, block))
    return chained(digest, thought)


def refusal(body: Json) -> str | None:
    """The message of the 400 that this request earns, or None."""
    if not body.get("messages") or not body.get("model") or not body.get("max_tokens"):
        return "model, max_tokens and messages: Field required"
    return next((problem for check in _CHECKS for problem in check(body)), None)


def _block_problems(body: Json) -> Iterator[str]:
    for index, message in enumerate(body["messages"]):
        if not blocks(message) and message["role"] != "system":
            yield f"messages.{index}: all messages must have non-empty content"
        for block in blocks(message):
            if block["type"] in BLOCK_KEYS and (extra := block.keys() - BLOCK_KEYS[block["type"]] - {"type"}):
                yield f"messages.{index}.content.{block['type']}.{min(extra)}: Extra inputs are not permitted"
            if block["type"] == "text" and not block["text"].strip():
                yield f"messages.{index}: text content blocks must contain non-whitespace text"


def _turns(messages: list[Json]) -> list[tuple[str, list[Json]]]:
    """The API joins neighbouring messages of one role."""
    turns: list[tuple[str, list[Json]]] = []
    for message in messages:
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks(message))
        else:
            turns.append((message["role"], list(blocks(message))))
    return turns


def _pair_problems(body: Json) -> Iterator[str]:
    seen, awaited = set[str](), list[str]()
    for index, (_, content) in enumerate([*_turns(body["messages"]), ("user", [])]):
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        for stray in set(results).difference(awaited):
            yield f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: {stray}"
        if len(results) != len(set(results)):
            yield f"messages.{index}: each tool_use must have a single result"
        leading = [block.get("tool_use_id") for block in content[: len(awaited)]]
        for missing in set(awaited).difference(leading):
            yield f"messages.{index}: `tool_use` ids without `tool_result` blocks immediately after: {missing}"
        awaited = [block["id"] for block in content if block["type"] == "tool_use"]
        if seen.intersection(awaited) or len(awaited) != len(set(awaited)):
            yield f"messages.{index}: `tool_use` ids must be unique"
        seen.update(awaited)


def _breakpoint_problems(body: Json) -> Iterator[str]:
    lifetimes = list(breakpoints(body).values())
    if len(lifetimes) > MAX_BREAKPOINTS:
        yield f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. Found {len(lifetimes)}."
    if lifetimes != sorted(lifetimes, reverse=True):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"


def _thinking_problems(body: Json) -> Iterator[str]:
    binding = (body.get("thinking") or {}).get("block_binding") or {}
    if binding.get("prefix_mismatch_behavior") == "drop_block" or body["model"].startswith("deepseek"):
        return
    digest = before_reply = ""
    for role, block in prompt_of(body):
        if block.get("type") == "thinking" and block.get("signature") != chained(before_reply, block["thinking"]):
            yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
        if block.get("type") not in THINKING:
            digest = chained(digest, canonical(role, block))
        if role != "assistant":
            before_reply = digest


_CHECKS = (_block_problems, _pair_problems, _breakpoint_problems, _thinking_problems)
