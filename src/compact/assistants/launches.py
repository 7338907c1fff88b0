"""A command that has been made to send its requests to the proxy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

ANTHROPIC_URL = "https://api.anthropic.com"
OPENAI_URL = "https://api.openai.com/v1"


class Launch(NamedTuple):
    command: Sequence[str]
    variables: Mapping[str, str]


def openai_base(upstream: str, proxy: str) -> str:
    """An upstream with a path of its own is a whole base URL already."""
    path = urlsplit(upstream).path.rstrip("/")
    return proxy + ("/v1" if not path or path.endswith("/v1") else "")
