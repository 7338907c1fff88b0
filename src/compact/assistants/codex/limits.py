"""The subscription's limits, which Codex writes beside each token count."""

from collections.abc import Iterator
from typing import Any

from compact.history.limits import Limit, checked_limit


def limits_in(snapshot: Any, at: float) -> Iterator[Limit]:
    if not isinstance(snapshot, dict):
        return
    is_general = snapshot.get("limit_id") in (None, "codex")
    scope = "" if is_general else str(snapshot.get("limit_name") or snapshot["limit_id"])
    for window in (snapshot.get("primary"), snapshot.get("secondary")):
        if not isinstance(window, dict) or not isinstance(minutes := window.get("window_minutes"), int | float):
            continue
        # Early versions give the time left, and 299 minutes for five hours.
        left = window.get("resets_in_seconds")
        resets_at = at + left if isinstance(left, int) and left < 2**32 else window.get("resets_at")
        seconds = round(minutes / 60) * 3_600 if 60 <= minutes < 2**32 else minutes * 60
        plan = str(snapshot.get("plan_type") or "")
        if limit := checked_limit("codex", scope, seconds, window.get("used_percent"), resets_at, at, plan):
            yield limit
