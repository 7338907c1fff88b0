"""The product's loopback Messages API, with threads, a prompt cache and a bill as the real one's are documented.

with Provider() as provider:
    provider.play([thinking("Look first."), bash("ls")], [text("Done.")])
    ...
    assert not provider.rejected
"""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from compact.selftest.provider.anthropic import events, message_of, request_id
from compact.selftest.provider.anthropic_rules import blocks, canonical, prompt_of, refusal
from compact.selftest.provider.server import Server, error
from tests.rigs.anthropic_cache import PromptCache, block_tokens, prompt_tokens

NATIVE_SUMMARY = "NATIVE-SUMMARY"
SIDE_ANSWER = "SIDE-ANSWER"


def text(value):
    return {"type": "text", "text": value}


def thinking(value):
    """The provider signs it when it is sent."""
    return {"type": "thinking", "thinking": value}


def tool(tool_name, /, **arguments):
    return {"type": "tool_use", "name": tool_name, "input": arguments}


def bash(command):
    return tool("Bash", command=command, description="Run a command")


@dataclass
class Request:
    path: str
    headers: dict
    raw: bytes = field(repr=False)
    body: dict = field(repr=False)
    refusal: str | None = None
    reply: dict | None = field(default=None, repr=False)

    @property
    def thread(self):
        """One of "main", "agent" (a subagent's), "compaction" (the native summary) or "side" (no tools, or ours)."""
        if "create a detailed summary" in self._last_words:
            return "compaction"
        if not self.body.get("tools") or self.asks_for_notes:
            return "side"
        return "agent" if "x-claude-code-agent-id" in self.headers else "main"

    @property
    def asks_for_notes(self):
        return "between <notes> and </notes>" in self._last_words

    @property
    def _last_words(self):
        return _texts([m for m in self.body["messages"] if m["role"] == "user"][-1:])

    @property
    def text(self):
        """All the text of its messages, tool results included."""
        return _texts(self.body["messages"])

    @property
    def results(self):
        """The text of each tool result."""
        return [_texts([block]) for _, block in prompt_of(self.body) if block.get("type") == "tool_result"]

    @property
    def tools(self):
        return [offered["name"] for offered in self.body.get("tools") or []]

    @property
    def usage(self):
        return self.reply["usage"]

    @property
    def prompt_tokens(self):
        return prompt_tokens(self.body)

    @property
    def cost_usd(self):
        """At list prices. A refused request is free."""
        from genai_prices import extract_usage

        if not self.reply:
            return 0.0
        return float(extract_usage(self.reply, provider_id="anthropic").calc_price().total_price)

    def extends(self, earlier):
        """Whether it only adds to the earlier request."""
        before, now = ([canonical(*part) for part in prompt_of(r.body)] for r in (earlier, self))
        return now[: len(before)] == before


def _texts(messages):
    parts = (block for message in messages for block in blocks(message))
    return "\n".join(_texts([part]) if part["type"] == "tool_result" else part.get("text", "") for part in parts)


class Provider(Server):
    def __init__(self, *, window_tokens=None):
        super().__init__()
        self.window_tokens = window_tokens
        """A longer prompt is refused."""
        self.requests = []
        """Each `Request` for a message, in order, refused ones too."""
        self.answer = self.scripted
        """From a request to the blocks of its reply. Replace it for a model that is not a list of replies."""
        self.refuse = lambda request: None
        """A text that it returns becomes a 400."""
        self._scripts = {thread: deque() for thread in ("main", "agent", "compaction", "side")}
        self._cache, self._skipped_seconds, self._lock = PromptCache(), 0, threading.Lock()

    def play(self, *replies, thread="main"):
        """Queues replies. Each is a list of blocks, or a function from the request to one."""
        self._scripts[thread].extend(replies)

    def scripted(self, request):
        if script := self._scripts[request.thread]:
            reply = script.popleft()
            return reply(request) if callable(reply) else reply
        side = f"<notes>{SIDE_ANSWER}</notes>" if request.asks_for_notes else SIDE_ANSWER
        fallback = {"compaction": f"<summary>{NATIVE_SUMMARY}</summary>", "side": side}
        return [text(fallback.get(request.thread, "OK."))]

    def advance(self, seconds):
        """Moves the cache's clock on."""
        self._skipped_seconds += seconds

    @property
    def main(self):
        """The accepted requests of the main thread."""
        return [request for request in self.requests if not request.refusal and request.thread == "main"]

    @property
    def rejected(self):
        return [request.refusal for request in self.requests if request.refusal]

    @property
    def bill_usd(self):
        return sum(request.cost_usd for request in self.requests)

    def respond(self, path, headers, raw):
        route = path.partition("?")[0]
        try:
            body = json.loads(raw)
        except ValueError:
            return 400, error("The request body is not valid JSON.")
        if route.endswith("/v1/messages/count_tokens"):
            return 200, {"input_tokens": prompt_tokens(body)}
        if not route.endswith("/v1/messages"):
            return 404, error(route, "not_found_error")
        self.serve(request := Request(path, headers, raw, body))
        if request.refusal:
            return 400, error(request.refusal)
        return 200, list(events(request.reply)) if body.get("stream") else request.reply

    def response_headers(self):
        return request_id()

    def serve(self, request):
        body = request.body
        request.refusal = refusal(body) or self._too_long(body) or self.refuse(request)
        with self._lock:
            self.requests.append(request)
            if request.refusal:
                return
            usage = self._cache.usage(body, time.time() + self._skipped_seconds)
        request.reply = message_of(body, self.answer(request), usage)
        request.usage["output_tokens"] = sum(map(block_tokens, request.reply["content"]))

    def _too_long(self, body):
        if self.window_tokens and (tokens := prompt_tokens(body)) > self.window_tokens:
            return f"prompt is too long: {tokens} tokens > {self.window_tokens} maximum"
        return None
