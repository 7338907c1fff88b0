"""Server-sent events."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from compact.wire.bodies import decode_leniently

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_PREAMBLE = ("response.created", "response.queued", "response.in_progress", "keepalive")
_FAILURES = ("response.failed", "error")


def events_in(body: bytes) -> Iterator[dict[str, Any]]:
    """The JSON of each event, or that of the whole body if it is no stream."""
    lines = (line.removeprefix(b"data:") for line in body.split(b"\n") if line.startswith(b"data:"))
    for data in [body] if body.lstrip().startswith(b"{") else lines:
        try:
            yield _OBJECT.decode(data)
        except ValueError:
            with suppress(ValueError):
                yield decode_leniently(data, _OBJECT)


class Preamble:
    """Watches the start of a Responses stream, which reports an overflow in an event after status 200.

    Each event is let through as soon as it is whole, except a failure that comes before any output.
    """

    def __init__(self, *, is_repeat: bool) -> None:
        """The client of a repeated call has had its preamble already."""
        self.held = b""
        self.has_failed = False
        self._is_repeat, self._is_over = is_repeat, False

    def passing(self, chunk: bytes) -> bytes:
        if self._is_over:
            return chunk
        self.held += chunk
        passed = b""
        while not self.has_failed and (end := _EVENT_END.search(self.held)):
            event = self.held[: end.end()]
            kind = next(events_in(event), {}).get("type")
            if kind in _FAILURES:
                self.has_failed = True
            elif kind in _PREAMBLE or event.startswith(b":"):
                passed += b"" if self._is_repeat else event
                self.held = self.held[end.end() :]
            else:
                passed, self.held, self._is_over = passed + self.held, b"", True
        return passed
