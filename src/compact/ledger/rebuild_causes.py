"""Why a call rebuilt the cache. Each cause rests on a record or on the usage; without either it is unknown."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from compact.history.sessions import Call, PrefixChange
from compact.ledger.baseline import Change
from compact.ledger.cache import Cause

_SAME_CALL_SECONDS = 180
_VAGUE = ("", "client updated", "reasoning dropped")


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
    return "tools changed" if previous.changes_tools else _shown_by_usage(previous, call)


def told_of(rebuilding: Sequence[Call], misses: Mapping[float, PrefixChange]) -> dict[str, Call]:
    """By key, the calls that the client explained, with its explanation where the provider gave none."""
    told = {}
    for at, change in misses.items() if rebuilding else ():
        call = min(rebuilding, key=lambda call: abs(call.at - at))
        if abs(call.at - at) < _SAME_CALL_SECONDS and call.change in _VAGUE:
            told[call.key] = replace(call, change=change)
    return told


def _shown_by_usage(previous: Call, call: Call) -> Cause:
    before, usage = previous.usage, call.usage
    # Only a provider that reports its writes tells how much there was to read.
    reports_writes = before.cache_write_tokens or usage.cache_write_tokens
    if reports_writes and usage.cache_read_tokens >= before.cache_read_tokens + before.cache_write_tokens:
        return "not cached before"
    if call.change == "none":
        return "provider miss"
    return "history shortened" if usage.prompt_tokens < before.prompt_tokens else "unknown"


def _is_fast(call: Call) -> bool:
    return call.terms is not None and "fast" in call.terms.tier.split()
