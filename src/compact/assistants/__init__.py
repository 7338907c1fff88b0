"""One adapter for each assistant, and one line in this table. Hooks import this, so it stays light."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from compact.assistants.base import Adapter

CLIENTS = (
    "claude",
    "codex",
    "gemini",
    "opencode",
    "pi",
    "hermes",
)
"""Each names a module here that has an `ADAPTER`, one in `hooks` and one in `install`."""
ASSISTANTS = (*CLIENTS, "proxied")


@cache
def adapter_named(name: str) -> "Adapter":
    adapter: Adapter = import_module(f"{__name__}.{name}").ADAPTER
    return adapter


def adapters() -> "list[Adapter]":
    return [adapter_named(name) for name in ASSISTANTS]
