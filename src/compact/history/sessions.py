"""What a quick pass over a transcript learns: sessions, their calls and the assistant's own compactions."""

from typing import Literal

from msgspec import Struct

from compact.history.usage import Usage
from compact.wording import without_links

UNIQUE_ID_CHARS = 20
_USUAL_TIERS = ("auto", "default", "standard", "on_demand")
_LAST_SECOND = 2**32
"""In the year 2106."""

PROXIED = "proxied"
"""The assistant of a session that only the proxy knows."""

PrefixChange = Literal[
    "",
    "none",
    "model changed",
    "tools changed",
    "system prompt changed",
    "messages changed",
    "settings changed",
    "client updated",
    "reasoning dropped",
]
"""Empty if nothing is known; "none" if the request is on record as only adding to the one before."""


class Session(Struct, frozen=True):
    """An empty field is unknown, and never overwrites a known one in the ledger."""

    assistant: str
    id: str
    path: str
    """The file or database that holds it."""
    parent_id: str = ""
    cwd: str = ""
    title: str = ""
    branch: str = ""
    version: str = ""
    """Of the client that wrote it."""
    active_at: float = 0
    """When the assistant last wrote to it, in Unix seconds. Our own appends do not count."""
    window_tokens: int = 0
    """The context window that the client works with, where it says. That can be less than the model's."""


class Terms(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a call's price depends on besides its model and tokens."""

    tier: str = ""
    """Words such as "fast", "priority", "flex", "batch" and "us" (inference kept in the US), with spaces between."""
    searches: int = 0
    """Web searches that the provider ran, for a fee each."""
    is_incomplete: bool = False
    """Its usage was written down before the answer had ended, so it was billed more."""


class Call(Struct, frozen=True, array_like=True, gc=False):
    key: str
    """The same wherever this call is seen: in a fork, a copy or the proxy. The largest usage under a key counts."""
    session_id: str
    at: float
    model: str
    usage: Usage
    """All zero when the transcript does not say: the call then counts as one of unknown cost."""
    provider: str = ""
    """As genai-prices names it, where the transcript says."""
    copied: bool = False
    """Seen outside its own session. It stays here only until its own session is read."""
    changes_tools: bool = False
    """The tools on offer changed after this call, which makes the next one rebuild the cache."""
    aside: bool = False
    """Made beside the conversation, such as for a title. It is billed, but tells nothing about the context."""
    terms: Terms | None = None
    change: PrefixChange = ""
    """What is known to differ in its prefix from that of the call before, as a cause of a cache rebuild."""


class NativeCompaction(Struct, frozen=True):
    key: str
    session_id: str
    at: float
    tokens_before: int = 0


def known_time(seconds: object) -> float:
    """Unix seconds that a transcript gives, or 0 if they cannot be a time at which it was written."""
    return seconds if isinstance(seconds, (int, float)) and 0 < seconds < _LAST_SECOND else 0


def title_from(request: str) -> str:
    return " ".join(without_links(request[:1_000]).split())[:120]


def call_key(response_id: str, usage: Usage) -> str:
    """Some servers reuse short ids (Ollama has a thousand), so only a long one tells calls apart by itself."""
    if len(response_id) >= UNIQUE_ID_CHARS:
        return response_id
    return f"{response_id}/{usage.prompt_tokens}/{usage.output_tokens}"


def is_unnamed(key: str) -> bool:
    """Whether the key is a short id alone, which other calls may have too."""
    return key.endswith(":")


def message_key(message_id: str, request_id: str | None) -> str:
    """Of an answer of the Messages API. Its copy in a side question's transcript has another request id."""
    return message_id if len(message_id) >= UNIQUE_ID_CHARS else f"{message_id}:{request_id or ''}"


def tier_named(service_tier: object) -> str:
    """OpenAI's `service_tier`, or nothing for the usual one."""
    return service_tier if isinstance(service_tier, str) and service_tier not in _USUAL_TIERS else ""


def terms_of(service_tier: object) -> Terms | None:
    return Terms(tier) if (tier := tier_named(service_tier)) else None
