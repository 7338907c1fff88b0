"""How each client is pointed at a loopback provider. The module named after an assistant has its `CLIENT`."""

import json
from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path

from compact.selftest.provider.script import ScriptedProvider

DUMMY_KEY = "dummy-key-for-the-loopback-provider"


class Client(ABC):
    provider: type[ScriptedProvider]

    speaks_to_proxy = True
    """Our proxy knows its provider's requests."""

    hook_options: tuple[str, ...] = ()
    """What it needs in order to run hooks that nobody has reviewed."""

    @abstractmethod
    def configure(self, home: Path, url: str) -> dict[str, str]:
        """Writes its settings into that scratch home, and gives the variables that it needs."""

    @abstractmethod
    def arguments(self, prompt: str, session_id: str, version: str) -> list[str]:
        """For one headless turn that may run commands, in a new session if there is no id."""


def client_named(name: str) -> Client:
    client: Client = import_module(f"{__name__}.{name}").CLIENT
    return client


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")
