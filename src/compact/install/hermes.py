"""A Hermes plugin must be enabled, and its context engine chosen, in `config.yaml`."""

import json
import re
from pathlib import Path
from typing import Any

from compact.assistants.hermes import home_dir
from compact.history.cuts import Route
from compact.install import settings_files
from compact.install.changes import Change, ListItem, OwnFile, Setting
from compact.install.installer import Installer, Problem
from compact.install.shims import HOOKS, program_settings, shipped

TEMPLATE = HOOKS / "hermes/plugin"


class HermesInstaller(Installer):
    program = "hermes"
    prompt_options = headless_options = ("chat", "-q")

    def without_references(self, prompt: str) -> str:
        return re.sub(r"@(?=(diff|staged)\b|(file|folder|git|url):)", r"@\\", prompt)

    def config_dir(self) -> Path:
        return home_dir()

    def changes(self) -> list[Change]:
        folder, config = home_dir() / "plugins" / "compact", str(_config_file())
        return [
            OwnFile(str(folder / "program.json"), json.dumps(program_settings("hermes"), indent=2) + "\n"),
            shipped(TEMPLATE / "plugin.yaml", folder / "plugin.yaml"),
            shipped(TEMPLATE / "context_engine.py", folder / "__init__.py"),
            ListItem(config, ("plugins", "enabled"), "compact"),
            Setting(config, ("context", "engine"), "compact"),
        ]

    def route(self, version: str) -> Route:
        return "live"

    def notes(self, version: str) -> list[str]:
        return ["Restart Hermes. For another profile, install again with HERMES_HOME set to that profile's folder."]

    def problems(self, version: str) -> list[Problem]:
        checks = {
            Problem("Compression is off, so no cut can be made.", "Run: hermes config set compression.enabled true"): (
                _setting("compression", "enabled") is False
            ),
            Problem("The plugin is disabled.", "Run: hermes plugins enable compact"): (
                "compact" in (_setting("plugins", "disabled") or ())
            ),
        }
        return [problem for problem, is_found in checks.items() if is_found]


def _config_file() -> Path:
    return home_dir() / "config.yaml"


def _setting(table: str, key: str) -> Any:
    found = settings_files.read(_config_file()).get(table)
    return found.get(key) if isinstance(found, dict) else None


INSTALLER = HermesInstaller()
