"""Claude Code loads a plugin from its `skills` folder by itself, so installing one edits no setting."""

import json
import os
import re
from pathlib import Path
from typing import Any

from compact.assistants.claude import config_dir
from compact.errors import CompactError
from compact.files import replace_file
from compact.history.cuts import Route
from compact.install import program, settings_files
from compact.install.changes import Change, OwnFile, Setting
from compact.install.installer import MARKETPLACE_ID, Installer, Problem
from compact.install.shims import HOOKS
from compact.install.versions import TOO_OLD, WITHHELD, is_too_old, withheld_file

TEMPLATE = HOOKS / "claude/plugin"
PLUGIN_ID = "compact@skills-dir"
_OVERRIDES = {
    "promptCacheTtl": "CLAUDE_CODE_PROMPT_CACHE_TTL",
    "subagentPromptCacheTtl": "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL",
}
_OUR_STATUS_LINE = re.compile(
    r"[^;|&$`]* -P -m compact statusline \|\| true"
    r"|(Set-Item [^;]*; )?try \{ & [^;]* -P -m compact statusline \} catch \{\}; exit 0"
)


def plugin_files() -> dict[str, str]:
    """The plugin as it is shipped, but calling this very installation of ours."""
    paths = sorted(filter(Path.is_file, TEMPLATE.rglob("*")))
    files = {path.relative_to(TEMPLATE).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    hooks = json.loads(files["hooks/hooks.json"])
    for event, name in (("SessionStart", "session-start"), ("SessionEnd", "session-end")):
        hooks["hooks"][event][0]["hooks"][0]["command"] = program.shell_command(
            "hook", "claude", name, prefers_bash=True
        )
    executable, *arguments = program.command("mcp")
    server = {"command": executable, "args": arguments, "env": program.environment(), "alwaysLoad": True}
    return files | {
        "hooks/hooks.json": json.dumps(hooks, indent=2) + "\n",
        ".mcp.json": json.dumps({"mcpServers": {"compact": server}}, indent=2) + "\n",
        "hooks/program.js": f"export const COMMAND = {json.dumps(program.command())}\n"
        f"export const ENVIRONMENT = {json.dumps(program.environment())}\n",
    }


def write_plugin(folder: Path) -> Path:
    """For `claude --plugin-dir FOLDER`, which installs nothing. It keeps to the `COMPACT_HOME` that is set now."""
    for name, text in plugin_files().items():
        replace_file(folder / name, text.encode())
    return folder


class ClaudeInstaller(Installer):
    program = "claude"

    def config_dir(self) -> Path:
        return config_dir()

    def changes(self) -> list[Change]:
        folder = config_dir() / "skills" / "compact"
        if any(folder.glob("*.md")) and not any(folder.glob("hooks/*.js")):
            raise CompactError(f"{folder} holds something of yours, and the plugin goes there. Rename that folder.")
        return [OwnFile(str(folder / name), text) for name, text in plugin_files().items()]

    def has_marketplace_plugin(self) -> bool:
        return bool(_table(_settings(), "enabledPlugins").get(MARKETPLACE_ID))

    def route(self, version: str) -> Route:
        return "boundary" if is_too_old(version) or withheld_file().exists() else "live"

    def notes(self, version: str) -> list[str]:
        return [
            "Sessions that start from now on have the plugin, and its commands: type /compact: to list them.",
            "The agent may recall dropped text and read the wiki without asking, unless a permission rule says no.",
            "As after Claude Code's own compaction, a resumed session's /rewind lists only the prompts that the last "
            "cut kept. `compact undo` brings the others back, with their checkpoints.",
            *([TOO_OLD] if is_too_old(version) else [WITHHELD] if withheld_file().exists() else []),
        ]

    def cache_lifetime(self, lifetime: str, *, of_subagents: bool) -> Change | None:
        return Setting(
            str(_settings_file()), ("subagentPromptCacheTtl" if of_subagents else "promptCacheTtl",), lifetime
        )

    def override_of(self, setting: Setting) -> str:
        name = _OVERRIDES.get(setting.keys[0], "")
        value = {**os.environ, **_table(_settings(), "env")}.get(name)
        return name if value and value != setting.value else ""

    def status_line(self) -> Change | None:
        present = _settings().get("statusLine")
        if present is not None and not _OUR_STATUS_LINE.fullmatch(
            str(_table(_settings(), "statusLine").get("command"))
        ):
            return None
        command = program.shell_command("statusline", prefers_bash=True)
        line = {"type": "command", "command": command, "refreshInterval": 20}
        return Setting(str(_settings_file()), ("statusLine",), line)

    def problems(self, version: str) -> list[Problem]:
        settings, path = _settings(), _settings_file()
        variables = {**os.environ, **_table(settings, "env")}
        is_off = variables.get("DISABLE_AUTO_COMPACT") or variables.get("DISABLE_COMPACT")
        checks = {
            Problem(TOO_OLD, "Run: claude update"): is_too_old(version),
            Problem(WITHHELD, "Only your organisation's administrator can change that."): withheld_file().exists(),
            Problem("All hooks are turned off.", f"Remove disableAllHooks from {path}."): settings.get(
                "disableAllHooks"
            ),
            Problem("The plugin is disabled.", f"Run: claude plugin enable {PLUGIN_ID}"): (
                _table(settings, "enabledPlugins").get(PLUGIN_ID) is False and not self.has_marketplace_plugin()
            ),
            Problem(
                "Auto-compaction is off, so no cut can be made inside a turn.",
                "Turn on Auto-compact in /config, and unset DISABLE_AUTO_COMPACT and DISABLE_COMPACT.",
            ): is_off or settings.get("autoCompactEnabled") is False,
        }
        return [problem for problem, is_found in checks.items() if is_found]


def _settings_file() -> Path:
    return config_dir() / "settings.json"


def _settings() -> settings_files.Document:
    return settings_files.read(_settings_file())


def _table(settings: settings_files.Document, key: str) -> dict[str, Any]:
    return found if isinstance(found := settings.get(key), dict) else {}


INSTALLER = ClaudeInstaller()
