"""An HTTP server on a free loopback port, which answers with JSON or with a stream of events."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Self

Json = dict[str, Any]
Answer = Json | list[Json | str]
"""A list is sent as server-sent events."""


class Server(ThreadingHTTPServer):
    """Serves for the length of a `with` block."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.event_gap_seconds = 0.0
        """At 0.15 Claude Code interleaves parallel calls with their results."""

    def respond(self, path: str, headers: dict[str, str], raw: bytes) -> tuple[int, Answer]:
        """The status and the answer to a POST. The headers' names are in lower case."""
        raise NotImplementedError

    def response_headers(self) -> dict[str, str]:
        return {}

    def server_bind(self) -> None:
        # HTTPServer's own looks the host's name up, which can take half a minute on macOS.
        TCPServer.server_bind(self)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


def error(message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
    """In a shape that every provider's clients read."""
    return {"type": "error", "error": {"type": kind, "message": message, **({"code": code} if code else {})}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        # Clients drop idle connections when they exit.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        # On 426, Codex falls back from WebSocket to POST at once.
        self._send(426 if self.headers.get("Upgrade") else 404, error(self.path, "not_found_error"))

    do_HEAD = do_GET

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self._send(*self.server.respond(self.path, {name.lower(): value for name, value in self.headers.items()}, raw))

    def _send(self, status: int, answer: Answer) -> None:
        pieces = list(map(_event, answer)) if isinstance(answer, list) else [json.dumps(answer)]
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if isinstance(answer, list) else "application/json")
        self.send_header("Content-Length", str(sum(map(len, pieces))))
        for name, value in self.server.response_headers().items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces if self.command != "HEAD" else ():
            self.wfile.write(piece.encode())
            time.sleep(self.server.event_gap_seconds)


def _event(event: Json | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
