"""Gemini CLI loads an extension from its `extensions` folder by itself, so installing one edits no setting."""

import json
import re
from contextlib import suppress
from importlib.metadata import version as version_of
from pathlib import Path

from compact.assistants.gemini import config_dir
from compact.errors import CompactError
from compact.history.cuts import Route
from compact.install import program, settings_files
from compact.install.changes import Change, OwnFile
from compact.install.installer import Installer, Problem

_EVENTS = {"BeforeAgent": "before-agent", "AfterTool": "after-tool", "SessionEnd": "session-end"}


class GeminiInstaller(Installer):
    program = "gemini"
    prompt_options = ("-i",)

    def without_references(self, prompt: str) -> str:
        """After any @, it attaches a file whose name merely contains what follows."""
        return re.sub(r"(?<!\\)@", r"\\@", prompt)

    def config_dir(self) -> Path:
        return config_dir()

    def changes(self) -> list[Change]:
        executable, *arguments = program.command("mcp")
        server = {"command": executable, "args": arguments, "env": program.environment()}
        hooks = {
            event: [
                {
                    **({"matcher": "run_shell_command"} if event == "AfterTool" else {}),
                    "hooks": [
                        {"name": "compact", "type": "command", "command": program.shell_command("hook", "gemini", name)}
                    ],
                }
            ]
            for event, name in _EVENTS.items()
        }
        files = {
            "gemini-extension.json": {
                "name": "compact",
                "version": version_of("compact-cli"),
                "mcpServers": {"compact": server},
            },
            "hooks/hooks.json": {"hooks": hooks},
        }
        folder = config_dir() / "extensions" / "compact"
        return [OwnFile(str(folder / name), json.dumps(value, indent=2) + "\n") for name, value in files.items()]

    def route(self, version: str) -> Route:
        return "boundary"

    def notes(self, version: str) -> list[str]:
        return ["Sessions that start from now on have the extension, and are cut when they end."]

    def problems(self, version: str) -> list[Problem]:
        path = config_dir() / "settings.json"
        # The client allows comments in this file, which we cannot read.
        with suppress(CompactError):
            match settings_files.read(path):
                case {"hooksConfig": {"enabled": False}}:
                    return [Problem("Hooks are turned off.", f"Remove hooksConfig.enabled from {path}.")]
        return []


INSTALLER = GeminiInstaller()
