"""The few settings that a session's start needs. Loading the config takes longer than a hook may, so they are kept."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from compact import __version__
from compact.files import replace_file
from compact.locations import PROJECT_FILE, config_file, project_root, state_dir

_KEPT_ENTRIES = 50


class StartSettings(TypedDict):
    gives_brief: bool
    gives_hints: bool
    wiki_dir: str
    guidance: dict[str, Any] | None
    """The policy's, as register.js takes it."""
    read_only_tools: list[str]
    keep_warm: dict[str, float | None] | None


def start_settings(cwd: str) -> StartSettings:
    files = config_file(), project_root(Path(cwd)) / PROJECT_FILE
    basis = repr((__version__, os.environ.get("COMPACT_POLICY"), *map(_stamp, files)))
    store = state_dir() / "start-settings-4.json"
    kept: dict[str, StartSettings] = {}
    with suppress(OSError, ValueError, TypeError):
        kept = dict(json.loads(store.read_bytes()))
    if basis not in kept:
        kept = dict(list(kept.items())[-_KEPT_ENTRIES:]) | {basis: _loaded(cwd)}
        with suppress(OSError):
            replace_file(store, json.dumps(kept).encode())
    return kept[basis]


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return ()


def _loaded(cwd: str) -> StartSettings:
    from compact.config import load_config
    from compact.hooks.tools import tools_for

    config = load_config(cwd)
    (policy, settings), told = config.chosen(), None
    if guidance := policy.guidance:
        told = {
            "instructions": guidance.instructions,
            "reminder": guidance.reminder,
            "reminder_calls": guidance.reminder_calls(settings),
            "tools": [tool.name for tool in guidance.tools],
            "closing_tool": guidance.closing_tool,
        }
    read_only = [tool.name for tool in tools_for(policy.name) if tool.is_read_only]
    return StartSettings(
        gives_brief=config.wiki.brief,
        gives_hints=config.wiki.hints,
        wiki_dir=config.wiki.dir,
        guidance=told,
        read_only_tools=read_only,
        keep_warm={"after_seconds": config.keep_warm.after_seconds} if config.keep_warm.calls else None,
    )
