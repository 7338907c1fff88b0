"""One adapter for each assistant, and one line in this table."""

from functools import cache
from importlib import import_module

from compact.assistants.base import Adapter

ASSISTANTS = (
    "claude",
    "codex",
    "opencode",
    "gemini",
    "pi",
    "hermes",
    "proxied",
)
"""Each names a module here that has an `ADAPTER`."""


@cache
def adapter_named(name: str) -> Adapter:
    adapter: Adapter = import_module(f"{__name__}.{name}").ADAPTER
    return adapter


def adapters() -> list[Adapter]:
    return [adapter_named(name) for name in ASSISTANTS]
