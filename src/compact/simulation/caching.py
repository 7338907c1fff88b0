"""A recorded session as it would have gone with another cache lifetime, or with keep-warm calls in its pauses."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from compact.cutting.keep_warm import MARGIN_SECONDS, calls_that_pay
from compact.history.providers import has_anthropic_cache
from compact.history.situation import Cache
from compact.history.usage import Usage
from compact.ledger.cache import AN_HOUR, FIVE_MINUTES
from compact.ledger.prices import PriceList
from compact.simulation.calls import RecordedCall

LIFETIMES = {"5m": FIVE_MINUTES, "1h": AN_HOUR}


def recached(
    calls: Sequence[RecordedCall], prices: PriceList, lifetime: str, most_calls: int
) -> Iterator[RecordedCall]:
    """The last pause is taken never to end, so all its keep-warm calls are wasted."""
    uses_cache = any((used := call.step.usage) and used.prompt_tokens > used.input_tokens for call in calls)
    reach_seconds, warmed_seconds = math.inf, 0.0
    for index, call in enumerate(calls):
        step, was = call.step, call.outlook.cache
        if not (step.usage and uses_cache):
            yield call
            continue
        is_chosen = bool(lifetime) and has_anthropic_cache(step.model)
        ttl_seconds = LIFETIMES[lifetime] if is_chosen else was.ttl_seconds
        is_same_model = step.model == call.outlook.model
        is_lost = index > 0 and ttl_seconds < was.ttl_seconds and was.idle_seconds >= reach_seconds
        is_kept = is_same_model and not call.is_warm and was.ttl_seconds <= was.idle_seconds < reach_seconds
        usage = _cold(step.usage) if is_lost else step.usage
        if is_chosen:
            usage = replace(usage, cache_write_1h_tokens=usage.cache_write_tokens * (ttl_seconds >= AN_HOUR))
        cache = Cache(ttl_seconds, was.idle_seconds - warmed_seconds if is_same_model else math.inf) if index else was

        every_seconds = ttl_seconds - MARGIN_SECONDS
        price = prices.prices(step.model, step.provider, usage.prompt_tokens, step.at)
        allowed = calls_that_pay(price, ttl_seconds, usage.prompt_tokens, most_calls)
        pause_seconds = calls[index + 1].step.at - step.at if index + 1 < len(calls) else allowed * every_seconds
        made = max(min(allowed, int(pause_seconds // every_seconds)), 0)
        warmed_seconds = made * every_seconds
        reach_seconds = warmed_seconds + ttl_seconds
        yield replace(
            call,
            step=replace(step, usage=usage),
            outlook=replace(call.outlook, cache=cache),
            is_warm=(call.is_warm or is_kept) and not is_lost,
            unread_tokens=0 if is_kept else call.unread_tokens,
            keep_warm_calls=made,
        )


def _cold(usage: Usage) -> Usage:
    return replace(usage, cache_read_tokens=0, cache_write_tokens=usage.cache_write_tokens + usage.cache_read_tokens)
