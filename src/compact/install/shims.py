"""The files that tie a plugin to this very installation of ours."""

import json
from pathlib import Path
from typing import Any

from compact.install import program
from compact.install.changes import Change, OwnFile
from compact.locations import views_dir

HOOKS = Path(__file__).parents[1] / "hooks"


def shipped(source: Path, target: Path) -> Change:
    return OwnFile(str(target), source.read_text(encoding="utf-8"))


def program_settings(assistant: str) -> dict[str, Any]:
    return {"COMMAND": program.command("hook", assistant), "ENVIRONMENT": program.environment()}


def javascript_link(assistant: str, folder: Path, **more: Any) -> list[Change]:
    settings = program_settings(assistant) | {"VIEWS": str(views_dir(assistant))} | more
    module = "".join(f"export const {name} = {json.dumps(value)}\n" for name, value in settings.items())
    return [
        OwnFile(str(folder / "program.js"), module),
        shipped(HOOKS / "live/link.js", folder / "link.js"),
    ]
