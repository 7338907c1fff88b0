"""What comes back from a summariser."""

from msgspec import Struct

from compact.history.usage import Usage


class Attempt(Struct, frozen=True):
    """A call that may have been billed."""

    model: str
    provider: str
    """As genai-prices names it. Empty for a server that is not the provider's own."""
    usage: Usage = Usage()
    """All zero when no answer told: the cost is then unknown."""


class TryResult(Struct, frozen=True):
    """The outcome of one try."""

    text: str = ""
    error: str = ""
    attempts: tuple[Attempt, ...] = ()
    worth_retrying: bool = False
    retry_after_seconds: float | None = None


class Written(Struct, frozen=True):
    text: str | None
    """None if every try failed."""
    summariser: str
    """The model's name, or "extractive"."""
    error: str = ""
    attempts: tuple[Attempt, ...] = ()
