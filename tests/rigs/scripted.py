"""What the loopback providers for OpenAI and Gemini share: a script, a record of requests and a prefix cache."""

import json
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from hashlib import blake2b
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Reply:
    """One answer of the model."""

    text: str = ""
    commands: tuple = ()
    """Each goes to whichever shell tool the request offers."""
    calls: tuple = ()
    """Pairs of a tool's name (or `namespace/name`) and its arguments: a dict, or a string for free-form input."""
    thinking: str = "Considering what to do next."
    wait_for: threading.Event | None = None
    """Holds the answer back, which keeps the session live."""
    prompt_tokens: int | None = None
    """Reported in place of the real size, to provoke the client's own compaction."""


def say(text, **fields):
    return Reply(text, **fields)


def run(*commands, **fields):
    return Reply(commands=commands, **fields)


def call(name, arguments, **fields):
    return Reply(calls=((name, arguments),), **fields)


class Rejected(Exception):
    def __init__(self, message, code="invalid_request_error"):
        super().__init__(message)
        self.code = code


@dataclass
class Request:
    path: str
    headers: dict
    raw: bytes
    body: dict
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    rejection: str = ""

    @property
    def items(self):
        """The conversation, in whichever dialect."""
        items = next((self.body[key] for key in ("input", "messages", "contents") if key in self.body), [])
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def offers_tools(self):
        """Requests for a title or a summary do not."""
        return any(self.body.get("tools") or ()) or any(item.get("type") == "additional_tools" for item in self.items)

    def extends(self, earlier):
        return self.items[: len(earlier.items)] == earlier.items


@dataclass
class Turn:
    session_id: str
    requests: list
    stdout: str
    stderr: str


def finished(process, provider):
    """What a client that must succeed printed, as stdout and stderr."""
    with process:
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0, (provider.rejections, stdout[-2000:], stderr[-2000:])
    return stdout, stderr


def tokens_of(value):
    return len(json.dumps(value, ensure_ascii=False)) // CHARS_PER_TOKEN


class ScriptedProvider(ThreadingHTTPServer):
    """Serves on a free loopback port while it is used as a context manager.

    A request that offers tools takes the next reply of the script. Any other, and any after the script has run out,
    gets `otherwise(request)`. A rejected request takes nothing.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, window_tokens=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.window_tokens = window_tokens
        self.otherwise = lambda request: say("Done.")
        self.requests = []
        self._replies, self._prefixes, self._lock = deque(), set(), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def script(self, *replies):
        self._replies.extend(replies)

    def expire_cache(self):
        self._prefixes.clear()

    @property
    def rejections(self):
        return [request.rejection for request in self.requests if request.rejection]

    def check(self, request):
        """Raises `Rejected` where the real provider would."""
        raise NotImplementedError

    def render(self, request, reply):
        """The answer: a dict, or the events of a stream as a list."""
        raise NotImplementedError

    def wants_scripted_reply(self, request):
        return request.offers_tools

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            self.check(request)
            self._measure(request)
            scripted = self._replies and self.wants_scripted_reply(request)
            reply = self._replies.popleft() if scripted else self.otherwise(request)
        if reply.wait_for:
            reply.wait_for.wait(60)
        request.prompt_tokens = reply.prompt_tokens or request.prompt_tokens
        request.output_tokens = tokens_of([reply.text, reply.commands, reply.calls]) + tokens_of(reply.thinking)
        return self.render(request, reply)

    def handle_error(self, request, client_address):
        pass  # Clients drop idle connections when they exit.

    def _measure(self, request):
        head = [request.body.get(key) for key in ("model", "instructions", "systemInstruction", "tools")]
        chain, prefixes = blake2b(), []
        for part in (head, *request.items):
            chain.update(json.dumps(part, sort_keys=True).encode())
            prefixes.append(chain.digest())
            request.prompt_tokens += tokens_of(part)
            if prefixes[-1] in self._prefixes:
                request.cached_tokens = request.prompt_tokens
        if self.window_tokens and request.prompt_tokens > self.window_tokens:
            raise Rejected("Your input exceeds the context window of this model.", "context_length_exceeded")
        self._prefixes.update(prefixes)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self._send(426 if self.headers.get("Upgrade") else 404, {})

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, raw, {})
        try:
            request.body = json.loads(raw)
            self._send(200, self.server.answer(request))
        except (Rejected, LookupError, TypeError, ValueError) as error:
            request.rejection = str(error) if isinstance(error, Rejected) else f"Malformed request: {error!r}"
            code = getattr(error, "code", "invalid_request_error")
            self._send(400, {"error": {"message": request.rejection, "type": "invalid_request_error", "code": code}})

    def _send(self, status, answer):
        streamed = isinstance(answer, list)
        data = ("".join(map(_event, answer)) if streamed else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
