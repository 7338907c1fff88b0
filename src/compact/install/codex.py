"""Codex gets hooks and the MCP server. It runs a hook only after a review, which we leave to the user."""

from pathlib import Path
from typing import Any

from compact import system
from compact.assistants.codex.rollouts import codex_home
from compact.history.cuts import Route
from compact.install import program, settings_files
from compact.install.changes import Change, ListItem, Setting
from compact.install.installer import MARKETPLACE_ID, Installer, Problem
from compact.install.settings_files import under

_EVENTS = {
    "SessionStart": "session-start",
    "UserPromptSubmit": "user-prompt-submit",
    "PostToolUse": "post-tool-use",
    "Stop": "stop",
    "SessionEnd": "session-end",
}
_HOW_TO_TRUST = "Start `codex`, and trust compact's hooks when it says that hooks need review, or later in /hooks."


class CodexInstaller(Installer):
    program = "codex"
    headless_options = ("exec",)

    def config_dir(self) -> Path:
        return codex_home()

    def changes(self) -> list[Change]:
        executable, *arguments = program.command("mcp")
        # Codex gives a server only the variables that are named.
        server = {"command": executable, "args": arguments, "env_vars": ["CODEX_HOME", "XDG_DATA_HOME"]}
        environment = {"env": variables} if (variables := program.environment()) else {}
        return [
            *(ListItem(str(_hooks_file()), ("hooks", event), _hook(event)) for event in _EVENTS),
            Setting(str(_config_file()), ("mcp_servers", "compact"), server | environment),
        ]

    def has_marketplace_plugin(self) -> bool:
        return bool(under(settings_files.read(_config_file()), "plugins", MARKETPLACE_ID, "enabled"))

    def route(self, version: str) -> Route:
        return "boundary"

    def notes(self, version: str) -> list[str]:
        trust = (
            f"One step is left to you. {_HOW_TO_TRUST} Until then Codex skips them, and `codex exec` does so silently."
        )
        return [
            *([trust] if _untrusted_events() else []),
            "Sessions are cut when they end. For cuts inside a session, start it with: compact run -- codex",
        ]

    def problems(self, version: str) -> list[Problem]:
        config, problems = settings_files.read(_config_file()), []
        if False in (under(config, "features", "hooks"), under(config, "features", "codex_hooks")):
            problems.append(
                Problem("Hooks are turned off.", f"Remove the setting from [features] in {_config_file()}.")
            )
        if events := _untrusted_events():
            problems.append(Problem(f"Codex skips these hooks as not trusted: {', '.join(events)}.", _HOW_TO_TRUST))
        return problems


def _hook(event: str) -> dict[str, Any]:
    hook: dict[str, Any] = {"type": "command", "command": program.shell_command("hook", "codex", _EVENTS[event])}
    if system.IS_WINDOWS and event == "SessionEnd":
        # PowerShell's start would take most of the one second that Codex allows by default.
        hook["timeout"] = 3
    return {"hooks": [hook]}


def _untrusted_events() -> list[str]:
    """Codex files its trust under a hook's place in its file."""
    hooks, config = settings_files.read(_hooks_file()), settings_files.read(_config_file())
    untrusted = []
    for event, name in _EVENTS.items():
        groups = under(hooks, "hooks", event)
        place = groups.index(_hook(event)) if isinstance(groups, list) and _hook(event) in groups else None
        files = {_hooks_file(): place, _hooks_file().resolve(): place, f"{MARKETPLACE_ID}:hooks/hooks.json": 0}
        keys = (f"{file}:{name.replace('-', '_')}:{at}:0" for file, at in files.items())
        states = [under(config, "hooks", "state", key) for key in keys]
        if not any(under(state, "trusted_hash") and under(state, "enabled") is not False for state in states):
            untrusted.append(event)
    return untrusted


def _hooks_file() -> Path:
    return codex_home() / "hooks.json"


def _config_file() -> Path:
    return codex_home() / "config.toml"


INSTALLER = CodexInstaller()
