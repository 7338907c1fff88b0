"""The `[summariser]` table. It names a URL and a key, so only the user's own config may hold it."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

Kind = Literal["extractive", "anthropic", "openai", "claude", "codex"]


class SummariserSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: Kind = "extractive"
    model: str = ""
    """Required for an endpoint. An assistant uses its own default without it."""
    url: str = ""
    """The endpoint's base URL. Unset, it is the provider's own."""
    api_key_env: str = ""
    """The name of the variable that holds the key. Unset, the provider's usual one serves the provider's own URL."""
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 180
    """For each try."""
    retries: Annotated[int, Meta(ge=0, le=10)] = 2

    def __post_init__(self) -> None:
        # No message repeats a value: a key may have been pasted into it.
        if self.kind in ("anthropic", "openai") and not self.model:
            raise ValueError(f"the {self.kind} summariser needs a `model`")
        if self.url and not _is_web_address(self.url):
            raise ValueError("the summariser's `url` must look like https://HOST or http://HOST:PORT/v1")
        if not re.fullmatch(r"([A-Za-z_]\w*)?", self.api_key_env):
            raise ValueError("`api_key_env` takes the name of an environment variable, not the key")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
