"""The wire formats. Each is one module, and one line in this table."""

from compact.wire.dialects.anthropic import Anthropic
from compact.wire.dialects.base import Dialect
from compact.wire.dialects.chat import Chat
from compact.wire.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {
    "/messages": Anthropic(),
    "/chat/completions": Chat(),
    "/responses": Responses(),
}
"""By the end of the path."""

COUNTING = ("/count_tokens", "/input_tokens")
COMPACTING = ("/compact",)


def dialect_at(path: str) -> Dialect | None:
    """Also for the paths below it that take the same conversation."""
    path = path.rstrip("/")
    if path.endswith((*COUNTING, *COMPACTING)):
        path = path.rpartition("/")[0]
    return next((dialect for ending, dialect in DIALECTS.items() if path.endswith(ending)), None)
