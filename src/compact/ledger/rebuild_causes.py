"""Why a call rebuilt the cache. Each cause rests on a record or on the usage; without either it is unknown."""

from compact.history.sessions import Call
from compact.ledger.baseline import Change
from compact.ledger.cache import Cause

_ANSWER_SECONDS = 60
"""A transcript may date a call by its end, while the cache's lifetime runs from its start."""


def cause_of(previous: Call, call: Call, change: Change | None, ttl_seconds: float) -> Cause:
    """A cache that had expired anyway was not broken by anything else."""
    if call.at - previous.at > ttl_seconds:
        return "idle"
    if change:
        return "native compaction" if change.native else "cut"
    if call.model != previous.model:
        return "model changed"
    if _is_fast(call) != _is_fast(previous):
        return "settings changed"
    if call.change not in ("", "none"):
        return call.change
    return "tools changed" if previous.changes_tools else _shown_by_usage(previous, call, ttl_seconds)


def _shown_by_usage(previous: Call, call: Call, ttl_seconds: float) -> Cause:
    before, usage = previous.usage, call.usage
    # Anthropic reports every write and keeps it for the whole lifetime. Other caches promise nothing.
    is_exact = "claude" in call.model.lower()
    if is_exact and usage.cache_read_tokens >= before.cache_read_tokens + before.cache_write_tokens:
        return "not cached before"
    if call.change == "none":
        return "provider miss"
    if is_exact and not usage.cache_read_tokens and call.at - previous.at < ttl_seconds - _ANSWER_SECONDS:
        return "prompt's start changed"
    return "history shortened" if usage.prompt_tokens < before.prompt_tokens else "unknown"


def _is_fast(call: Call) -> bool:
    return call.terms is not None and "fast" in call.terms.tier.split()
