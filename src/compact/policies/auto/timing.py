"""When a cut pays. It rewrites the cache once, and makes every later call cheaper."""

import math

from msgspec import Struct

from compact.history.situation import Situation
from compact.history.tokens import estimated_tokens
from compact.history.usage import Prices

TYPICAL_PRICES = Prices(input=1, output=5, cache_read=0.1, cache_write=1.25, cache_write_1h=2)
REREAD_TOKENS = 6_000
"""What a cut is expected to make the agent fetch again."""
GROWTH_STEPS = 20
MIN_GROWTH_TOKENS = 500
PATIENCE = 1.0


class Payback(Struct, frozen=True):
    calls: float
    """After how many calls the cut has repaid what it costs."""
    likely_calls: float
    """How many it has to do that in."""

    @property
    def pays(self) -> bool:
        return self.calls <= self.likely_calls


def payback(situation: Situation, tokens_after: int, *, is_warm: bool) -> Payback:
    context, prices = situation.context, situation.prices or TYPICAL_PRICES
    gain = context.tokens - tokens_after
    read, write = prices.cache_read, prices.write_price(situation.cache.ttl_seconds)
    if write <= 0:
        read, write = TYPICAL_PRICES.cache_read, TYPICAL_PRICES.cache_write
    if gain <= 0:
        return Payback(math.inf, 0)
    cost = REREAD_TOKENS * write
    if is_warm:
        # The newest step has yet to be written, cut or no cut.
        uncached = estimated_tokens(context.history.steps[-1], context.chars_per_token)
        cost += max(tokens_after - context.fixed_tokens - uncached, 0) * (write - read)
    else:
        cost -= gain * (write - read)
    calls = 0 if cost <= 0 else cost / (gain * read) if read > 0 else math.inf
    return Payback(calls, _likely_calls(situation, gain))


def _likely_calls(situation: Situation, gain: int) -> float:
    """Half the calls that it takes to grow back by `gain`: cutting at that pace costs least in the long run.

    A session is taken to last about as long again as it has.
    """
    context = situation.context
    recent = context.history.steps[-GROWTH_STEPS:]
    growth = sum(step.chars for step in recent) / len(recent) / context.chars_per_token
    return min(gain / max(growth, MIN_GROWTH_TOKENS) / PATIENCE, len(context.history.steps))
