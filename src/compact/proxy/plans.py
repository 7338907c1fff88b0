"""A request for the model, and how it is to be sent."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from compact.history.context import Context
from compact.history.providers import asked_lifetime
from compact.history.sessions import Session
from compact.proxy.compression import inflate
from compact.wire.bodies import Body
from compact.wire.conversations import Conversation
from compact.wire.dialects.base import Answer, Dialect
from compact.wire.events import events_in
from compact.wire.splice import UNTOUCHED, Layout


@dataclass(frozen=True)
class Ask:
    """Of the request's headers, only the session's name and the coding come this far."""

    dialect: Dialect
    data: bytes
    coding: str
    session: Session | None
    is_aside: bool
    """No turn of the conversation. It is sent in the conversation's layout, and changes nothing."""
    is_billed: bool
    at: float
    takes_breakpoints: bool = True
    servers: "Mapping[str, ServerFacts]" = field(default_factory=dict)
    """By model. It may gain this request's while the answer comes."""
    send_again: "Callable[[bytes, float], RawReply | None] | None" = None
    """Sends another body with this request's headers, and waits at most so many seconds. None if it was refused."""


@dataclass(frozen=True)
class RawReply:
    chunks: Sequence[bytes]
    coding: str
    request_id: str

    def answer(self, dialect: Dialect) -> Answer:
        return dialect.answer(events_in(inflate(b"".join(self.chunks), self.coding)))


@dataclass(frozen=True)
class ServerFacts:
    """What the upstream has said of itself."""

    window_tokens: int = 0
    provider: str = ""
    """Its software's name, if it is the user's own and so has no price."""


@dataclass
class Plan:
    """Filled in as far as the request could be understood."""

    ask: Ask
    body: Body | None = None
    conversation: Conversation | None = None
    session: Session | None = None
    """None for the first request of an unnamed conversation, which is known by its answer."""
    is_aside: bool = False
    context: Context | None = None
    """In `found`."""
    found: Layout = UNTOUCHED
    """The layout that the conversation had before this request."""
    layout: Layout = UNTOUCHED
    is_retry: bool = False
    """The client sends it again, and its new cut has still not been answered. `found` is then the layout before."""
    pressure: int = 0
    has_fault: bool = False
    rewritten: bytes | None = None
    """None if the request goes as it came."""
    has_ended: threading.Event = field(default_factory=threading.Event)
    """The client has had its answer, or has gone."""
    refusal: str = ""
    """What the provider said of a new cut that was then taken back."""

    @property
    def model(self) -> str:
        return str(self.body.get("model") or "") if self.body else ""

    @property
    def asked_lifetime(self) -> str:
        """Of the cache, where the usage will not show it."""
        return asked_lifetime(self.body.get("prompt_cache_options")) if self.body else ""

    @property
    def server(self) -> ServerFacts:
        return self.ask.servers.get(self.model, ServerFacts())
