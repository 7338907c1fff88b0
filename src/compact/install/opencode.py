"""OpenCode loads every plugin in its config folder, and ours adds its tools itself, so no setting is edited."""

import os
from pathlib import Path

from compact.history.cuts import Route
from compact.install import program
from compact.install.changes import Change
from compact.install.installer import Installer, Problem
from compact.install.shims import HOOKS, javascript_link, shipped

_PARTS = ("steering.js", "version2.js", "tui.js")


class OpenCodeInstaller(Installer):
    program = "opencode"
    prompt_options, headless_options = ("--prompt",), ("run",)
    pipes_prompt = True

    def config_dir(self) -> Path:
        default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config") / "opencode"
        return Path(os.environ.get("OPENCODE_CONFIG_DIR") or default).expanduser().absolute()

    def changes(self) -> list[Change]:
        folder = self.config_dir() / "plugins"
        link = javascript_link("opencode", folder / "compact", MCP_COMMAND=program.command("mcp"))
        parts = [shipped(HOOKS / "opencode" / name, folder / "compact" / name) for name in _PARTS]
        return [*link, *parts, shipped(HOOKS / "opencode/plugin.js", folder / "compact.js")]

    def route(self, version: str) -> Route:
        return "proxy" if self.problems(version) else "live"

    def notes(self, version: str) -> list[str]:
        if problems := self.problems(version):
            return [f"{problem.what} {problem.cure}" for problem in problems]
        if _release(version) >= (2,):
            return ["Quit OpenCode and run `opencode service restart`: its background service loads the plugins."]
        return ["Restart OpenCode. With any plugin it fetches its own plugin SDK once, so that start takes longer."]

    def problems(self, version: str) -> list[Problem]:
        if version and _release(version) < (1, 4):
            return [Problem(f"OpenCode {version} cannot load the plugin.", "Upgrade OpenCode to 1.4 or later.")]
        if _release(version) >= (3,):
            return [Problem(f"The plugin is not known to load in OpenCode {version}.", "Upgrade compact.")]
        is_pure = os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true") and _release(version) < (2,)
        return [Problem("OpenCode is told to load no plugins.", "Unset OPENCODE_PURE.")] if is_pure else []


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split("."))) if version else ()


INSTALLER = OpenCodeInstaller()
