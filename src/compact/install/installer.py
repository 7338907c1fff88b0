"""What wiring into one assistant takes. An installer only describes; `receipts.py` writes and takes back."""

import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from msgspec import Struct

from compact.history.cuts import Route
from compact.install.changes import Change, Setting

MARKETPLACE_ID = "compact@compact"
_VERSION_TIMEOUT_SECONDS = 20


class Problem(Struct, frozen=True):
    what: str
    cure: str


class Installer(ABC):
    program: str
    """The client's command."""
    prompt_options: tuple[str, ...] = ()
    """What goes before a prompt to open it in a terminal."""
    headless_options: tuple[str, ...] = ("-p",)
    """The same without a terminal."""
    pipes_prompt = False
    """Without a terminal it gets the prompt on stdin, since it would alter an argument."""

    @abstractmethod
    def config_dir(self) -> Path:
        """The client's own, by the present environment. It need not exist."""

    @abstractmethod
    def changes(self) -> list[Change]: ...

    @abstractmethod
    def route(self, version: str) -> Route:
        """What a client of this version gets once we are installed. The version is empty if it is unknown."""

    def marketplace_installed_at(self) -> float:
        """Clients keep a copy of each version of such a plugin."""
        copies = self.config_dir() / "plugins/cache/compact/compact"
        return copies.stat().st_mtime if copies.is_dir() else 0

    def has_marketplace_plugin(self) -> bool:
        """Whether the client itself has installed and enabled our plugin, which calls the `compact-cli` on its PATH."""
        return False

    def notes(self, version: str) -> list[str]:
        """What the user should know or do after installing."""
        return []

    def problems(self, version: str) -> list[Problem]:
        """What keeps an installation from working although its changes are all in place."""
        return []

    def cache_lifetime(self, lifetime: str, *, of_subagents: bool) -> Change | None:
        """What sets it to "5m" or "1h", if the client has such a setting."""
        return None

    def without_references(self, prompt: str) -> str:
        """Escapes what the client would expand in a prompt, besides the mention of a file by its path."""
        return prompt

    def override_of(self, setting: Setting) -> str:
        """The name of a variable that is set, and that the client obeys instead of this setting."""
        return ""

    def status_line(self) -> Change | None:
        """What adds our status line, if the client has one and the user has none of their own."""
        return None

    def version(self) -> str:
        """Of the client on the PATH, or nothing."""
        if not (path := shutil.which(self.program)):
            return ""
        try:
            done = subprocess.run(
                [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_VERSION_TIMEOUT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        found = re.search(rb"\d+\.\d+\.\d+", done.stdout + done.stderr) if done.returncode == 0 else None
        return found[0].decode() if found else ""


def installer_named(name: str) -> Installer:
    from importlib import import_module

    installer: Installer = import_module(f"compact.install.{name}").INSTALLER
    return installer
