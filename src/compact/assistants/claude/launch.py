"""Points Claude Code at the proxy. Its settings files beat its environment, and `--settings` beats them."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from compact.assistants.launches import ANTHROPIC_URL, Launch


def upstream(config_dir: Path) -> str:
    return _base_url_in_settings(config_dir) or os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL


def redirected(config_dir: Path, program: Sequence[str], arguments: Sequence[str], upstream: str, proxy: str) -> Launch:
    variables = {"ANTHROPIC_BASE_URL": proxy}
    options = ["--settings", json.dumps({"env": variables})] if _base_url_in_settings(config_dir) else []
    if upstream.rstrip("/") == ANTHROPIC_URL:
        # With any other base URL it may send every tool's definition, which makes the prompt larger.
        variables["ENABLE_TOOL_SEARCH"] = os.environ.get("ENABLE_TOOL_SEARCH", "true")
    return Launch([*program, *options, *arguments], variables)


def _base_url_in_settings(config_dir: Path) -> str:
    for file in (Path(".claude/settings.local.json"), Path(".claude/settings.json"), config_dir / "settings.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if url := str(json.loads(file.read_bytes())["env"]["ANTHROPIC_BASE_URL"]):
                return url
    return ""
