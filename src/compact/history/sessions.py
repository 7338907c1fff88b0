"""What a quick pass over a transcript learns: sessions, their calls and the assistant's own compactions."""

from msgspec import Struct

from compact.history.usage import Usage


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


class NativeCompaction(Struct, frozen=True):
    key: str
    session_id: str
    at: float
    tokens_before: int = 0
