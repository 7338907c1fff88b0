"""What the providers share: a script of replies, a record of requests and a prefix cache."""

import json
import threading
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from compact.selftest.provider.server import Answer, Json, Server, error

CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Reply:
    """One answer of the model."""

    text: str = ""
    commands: tuple[str, ...] = ()
    """Each goes to whichever shell tool the request offers."""
    calls: tuple[tuple[str, Json | str], ...] = ()
    """Pairs of a tool's name (or `namespace/name`) and its arguments: a dict, or a string for free-form input."""
    thinking: str = "Considering what to do next."
    wait_for: threading.Event | None = None
    """Holds the answer back, which keeps the session live."""
    prompt_tokens: int | None = None
    """Reported in place of the real size, to provoke the client's own compaction."""


def say(text: str, **fields: Any) -> Reply:
    return Reply(text, **fields)


def run(*commands: str, **fields: Any) -> Reply:
    return Reply(commands=commands, **fields)


def call(name: str, arguments: Json | str, **fields: Any) -> Reply:
    return Reply(calls=((name, arguments),), **fields)


class Rejected(Exception):
    def __init__(self, message: str, code: str = "invalid_request_error") -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    raw: bytes
    body: Json
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    rejection: str = ""

    @property
    def items(self) -> list[Json]:
        """The conversation, in whichever dialect."""
        items: Any = next((self.body[key] for key in ("input", "messages", "contents") if key in self.body), [])
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def text(self) -> str:
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def offers_tools(self) -> bool:
        """Requests for a title or a summary do not."""
        return any(self.body.get("tools") or ()) or any(item.get("type") == "additional_tools" for item in self.items)

    def extends(self, earlier: "Request") -> bool:
        return self.items[: len(earlier.items)] == earlier.items


def tokens_of(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False)) // CHARS_PER_TOKEN


class ScriptedProvider(Server):
    """A request that offers tools takes the next reply of the script.

    Any other, and any after the script has run out, gets `otherwise(request)`. A rejected request takes nothing.
    """

    def __init__(self, window_tokens: int | None = None) -> None:
        super().__init__()
        self.window_tokens = window_tokens
        self.otherwise: Callable[[Request], Reply] = lambda request: say("Done.")
        self.requests: list[Request] = []
        self._replies, self._prefixes, self._lock = deque[Reply](), set[bytes](), threading.Lock()

    def script(self, *replies: Reply) -> None:
        self._replies.extend(replies)

    def expire_cache(self) -> None:
        self._prefixes.clear()

    @property
    def rejections(self) -> list[str]:
        return [request.rejection for request in self.requests if request.rejection]

    def check(self, request: Request) -> None:
        """Raises `Rejected` where the real provider would."""
        raise NotImplementedError

    def render(self, request: Request, reply: Reply) -> Answer:
        raise NotImplementedError

    def wants_scripted_reply(self, request: Request) -> bool:
        return request.offers_tools

    def respond(self, path: str, headers: dict[str, str], raw: bytes) -> tuple[int, Answer]:
        request = Request(path, headers, raw, {})
        try:
            request.body = json.loads(raw)
            return 200, self.answer(request)
        except (Rejected, LookupError, TypeError, ValueError) as fault:
            request.rejection = str(fault) if isinstance(fault, Rejected) else f"Malformed request: {fault!r}"
            return 400, error(request.rejection, code=getattr(fault, "code", "invalid_request_error"))

    def answer(self, request: Request) -> Answer:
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

    def _measure(self, request: Request) -> None:
        head = [request.body.get(key) for key in ("model", "instructions", "systemInstruction", "tools")]
        head += [request.body["system"]] if "system" in request.body else []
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
