"""pi loads every extension in its agent folder, so installing one edits no setting."""

from pathlib import Path

from compact.assistants.pi import agent_dir
from compact.history.cuts import Route
from compact.install.changes import Change
from compact.install.installer import Installer
from compact.install.shims import HOOKS, javascript_link, shipped


class PiInstaller(Installer):
    program = "pi"

    def config_dir(self) -> Path:
        return agent_dir()

    def changes(self) -> list[Change]:
        folder = agent_dir() / "extensions" / "compact"
        return [*javascript_link("pi", folder), shipped(HOOKS / "pi/extension.js", folder / "index.js")]

    def route(self, version: str) -> Route:
        return "live"

    def notes(self, version: str) -> list[str]:
        return ["Restart pi, or type /reload in a running session."]


INSTALLER = PiInstaller()
