"""Claude Code summarises a large context by itself just before the hour's cache expires, unless that is turned off."""

import os
from pathlib import Path
from typing import Any

import msgspec

from compact.assistants.claude.processes import version_of
from compact.assistants.jsonl import decoded
from compact.history.sessions import Session

_OLDEST_REPORTED = (2, 1, 289)
_USUAL_TOKENS, _FEWEST_TOKENS = 200_000, 100_000
_SETTINGS = msgspec.json.Decoder(dict[str, Any])


def least_tokens(session: Session, config_dir: Path) -> int | None:
    """Anthropic can also withhold it from an account. That does not show, so we take the case that saves us less."""
    if session.parent_id or version_of(session) < _OLDEST_REPORTED:
        return None
    settings: dict[str, Any] = {}
    variables: dict[str, Any] = dict(os.environ)
    project = [Path(session.cwd, ".claude", name) for name in ("settings.json", "settings.local.json") if session.cwd]
    for layer in map(_read, (config_dir / "settings.json", *project)):
        settings |= layer
        variables |= layer["env"] if isinstance(layer.get("env"), dict) else {}
    is_disabled = any(
        str(variables.get(name)).lower() in ("1", "true") for name in ("DISABLE_COMPACT", "DISABLE_AUTO_COMPACT")
    )
    if is_disabled or False in (settings.get("idleCompaction"), settings.get("autoCompactEnabled")):
        return None
    chosen = str(variables.get("CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS"))[:12]
    return max(int(chosen), _FEWEST_TOKENS) if chosen.isdecimal() else _USUAL_TOKENS


def _read(file: Path) -> dict[str, Any]:
    try:
        return (decoded(file.read_bytes(), _SETTINGS) if file.is_file() else None) or {}
    except (OSError, ValueError):
        return {}
