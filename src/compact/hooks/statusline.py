"""Claude Code's status line. It is redrawn often, so it reads no transcript and works no account out."""

import json
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from compact.errors import CompactError
from compact.hooks.start_settings import start_settings
from compact.locations import PROJECT_FILE, config_file, controls_file, ledger_file, project_root
from compact.wording import dollars, duration, tokens

_LEDGER_WAIT_SECONDS = 0.02
_LARGEST_NUMBER = 1e15


def status_line(payload: dict[str, Any]) -> str:
    """A part that is not known is left out."""
    stored = _stored(str(payload.get("session_id")))
    _note_miss(payload)
    size = _number(payload, "context_window", "total_input_tokens") or _number(stored, "context_tokens")
    window = _number(payload, "context_window", "context_window_size")
    parts = [
        size and f"context {tokens(size)}{f' of {tokens(window)}' if window else ''}",
        _cache(payload, stored),
        _stoppage(payload),
        f"epoch {stored.get('epoch', 1)}",
        stored.get("has_cuts") and _saving(stored["cut_saving_usd"], stored.get("cut_saving_tokens", 0)),
        *_limits(payload),
    ]
    return " · ".join(str(part) for part in parts if part)


def _stoppage(payload: dict[str, Any]) -> str:
    """Why no cut will be made, if the user can change that."""
    cwd = payload["cwd"] if isinstance(payload.get("cwd"), str) else ""
    try:
        if config_file().exists() or (project_root(Path(cwd)) / PROJECT_FILE).exists():
            start_settings(cwd)
        if not controls_file().exists():
            return ""
        from compact.cutting.controls import load_controls, scopes_of

        return "cuts paused" * bool(load_controls().pause_of(scopes_of(cwd, str(payload.get("session_id")))))
    except CompactError:
        return "cuts stopped by a config error: run compact doctor"


def _stored(session_id: str) -> dict[str, Any]:
    """What was noted when the session's account was last worked out."""
    query = "SELECT value FROM derived WHERE kind = 'status' AND key = ? AND basis = '1'"
    with (
        suppress(sqlite3.Error, ValueError),
        closing(sqlite3.connect(f"{ledger_file().as_uri()}?mode=ro", _LEDGER_WAIT_SECONDS, uri=True)) as ledger,
    ):
        for (value,) in ledger.execute(query, (f"claude/{session_id}",)):
            return dict(json.loads(value))
    return {}


def _cache(payload: dict[str, Any], stored: dict[str, Any]) -> str:
    cache = payload.get("prompt_cache")
    is_reported = isinstance(cache, dict)
    expires_at = _number(cache, "expires_at") if is_reported else _number(stored, "cache_expires_at")
    left_seconds = expires_at - time.time()
    if isinstance(cache, dict) and (not expires_at or (cache.get("warm") is False and left_seconds > 0)):
        return "cache warm" if cache.get("warm") else "cache cold"
    if not expires_at:
        return ""
    return (
        f"cache warm, {duration(left_seconds)} left"
        if left_seconds > 0
        else f"cache cold for {duration(-left_seconds)}"
    )


def _note_miss(payload: dict[str, Any]) -> None:
    if (at := _number(payload, "prompt_cache", "last_miss_at")) and isinstance(payload.get("session_id"), str):
        from compact.hooks.claude_figures import keep_miss

        cause = payload["prompt_cache"].get("last_miss_cause")
        keep_miss(payload["session_id"], at, isinstance(cause, dict) and cause.get("causes"), _LEDGER_WAIT_SECONDS)


def _limits(payload: dict[str, Any]) -> list[str]:
    if not payload.get("rate_limits"):
        return []
    from compact.hooks.claude_figures import keep_limits, limits_in

    now = at = time.time()
    # An idle session repeats what it heard with its last answer.
    with suppress(OSError, ValueError, KeyError, TypeError):
        at = min(Path(payload["transcript_path"]).stat().st_mtime, now)
    limits = limits_in(payload["rate_limits"], at)
    keep_limits(limits, _LEDGER_WAIT_SECONDS)
    way_out = ["to go on elsewhere: compact handoff here"] * any(limit.is_nearly_spent(now) for limit in limits)
    return [limit.in_words(now) for limit in limits if now < limit.resets_at] + way_out


def _saving(usd: float | None, saved_tokens: int) -> str:
    if usd is None:
        return f"cuts saved ~{tokens(saved_tokens)} tokens" if saved_tokens > 0 else "cut saving unknown"
    return f"cuts saved ~{dollars(usd)}" if usd >= 0 else f"cuts cost ~{dollars(-usd)} so far"


def _number(table: Any, *keys: str) -> float:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, int | float) and 0 < table < _LARGEST_NUMBER else 0
