"""A scripted Messages API on loopback. It caches, bills and refuses as the real one is documented to.

with Provider() as provider:
    provider.play([thinking("Look first."), bash("ls")], [text("Done.")])
    ...
    assert not provider.rejected
"""

import json
import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rigs.anthropic_cache import PromptCache, block_tokens, prompt_tokens
from tests.rigs.anthropic_rules import blocks, canonical, prompt_of, refusal, signature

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


class Provider(ThreadingHTTPServer):
    """Serves on a free loopback port for the length of a `with` block."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, *, window_tokens=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.window_tokens = window_tokens
        """A longer prompt is refused."""
        self.requests = []
        """Each `Request` for a message, in order, refused ones too."""
        self.answer = self.scripted
        """From a request to the blocks of its reply. Replace it for a model that is not a list of replies."""
        self.refuse = lambda request: None
        """A text that it returns becomes a 400."""
        self.event_gap_seconds = 0
        """At 0.15 Claude Code interleaves parallel calls with their results."""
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

    def serve(self, request):
        body = request.body
        request.refusal = refusal(body) or self._too_long(body) or self.refuse(request)
        with self._lock:
            self.requests.append(request)
            if request.refusal:
                return
            usage = self._cache.usage(body, time.time() + self._skipped_seconds)
        content = [_finished(block, body) for block in self.answer(request)]
        request.reply = {
            "id": _fresh_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
            "stop_sequence": None,
            "usage": usage | {"output_tokens": sum(map(block_tokens, content))},
        }

    def _too_long(self, body):
        if self.window_tokens and (tokens := prompt_tokens(body)) > self.window_tokens:
            return f"prompt is too long: {tokens} tokens > {self.window_tokens} maximum"
        return None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _fresh_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _finished(block, body):
    if block["type"] == "thinking":
        return block | {"signature": signature(body, block["thinking"])}
    return {"id": _fresh_id("toolu")} | block if block["type"] == "tool_use" else block


def _events(message):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield "message_start", {"message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, deltas = text(""), [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] == "thinking":
            start = thinking("") | {"signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        else:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield "content_block_start", {"index": index, "content_block": start}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield "message_delta", {"delta": ending, "usage": message["usage"]}
    yield "message_stop", {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._fail(404, "not_found_error", self.path)

    do_HEAD = do_GET

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length") or 0))
        route = self.path.partition("?")[0]
        try:
            body = json.loads(raw)
        except ValueError:
            return self._fail(400, "invalid_request_error", "The request body is not valid JSON.")
        if route.endswith("/v1/messages/count_tokens"):
            return self._send(200, [json.dumps({"input_tokens": prompt_tokens(body)})])
        if not route.endswith("/v1/messages"):
            return self._fail(404, "not_found_error", route)
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, raw, body)
        self.server.serve(request)
        if request.refusal:
            return self._fail(400, "invalid_request_error", request.refusal)
        if not body.get("stream"):
            return self._send(200, [json.dumps(request.reply)])
        events = [
            f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n" for name, data in _events(request.reply)
        ]
        return self._send(200, events, "text/event-stream")

    def _fail(self, status, kind, message):
        self._send(status, [json.dumps({"type": "error", "error": {"type": kind, "message": message}})])

    def _send(self, status, pieces, content_type="application/json"):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(sum(map(len, pieces))))
        self.send_header("request-id", _fresh_id("req"))
        self.end_headers()
        for piece in pieces if self.command != "HEAD" else ():
            self.wfile.write(piece.encode())
            time.sleep(self.server.event_gap_seconds)
