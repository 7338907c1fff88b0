"""When a cut pays. It rewrites the cache once, and makes every later call cheaper."""

import math

from msgspec import Struct

from compact.history.situation import Situation
from compact.history.speeds import seconds_as_prices
from compact.history.tokens import estimated_tokens
from compact.history.usage import Prices
from compact.policies.footing.actions import ends_work

TYPICAL_PRICES = Prices(input=1, output=5, cache_read=0.1, cache_write=1.25, cache_write_1h=2)

_REREAD_TOKENS = 3_000
"""What a cut makes the agent fetch again, in one more call: the median after 65 compactions in recorded sessions."""
_SURVIVING_SHARE = 0.6
"""Of the fixed prompt. The rest (memory files, reminders, the first request) is written again with the block."""
_GROWTH_STEPS = 100
_SLOWEST_GROWTH_TOKENS = 500
_MOST_CALLS = 30
"""The session may end at any time, so a cut that needs longer to repay is a gamble."""
_REGROWTH_SHARE = 0.6
"""At a steady pace, the bill is lowest if a cut repays in about half the calls that the context takes to grow back."""
_REGROWTH_SHARE_AFTER_WORK = 1.5
"""Once a piece of work has ended, with a commit or at a new request, less of it is needed again."""


class Payback(Struct, frozen=True):
    calls: float
    """After how many calls the cut has repaid what it costs."""
    likely_calls: float
    """How many it has to do that in."""
    basis: str = ""
    """What stood in for the model's prices, in words."""

    @property
    def pays(self) -> bool:
        return self.calls <= self.likely_calls


def payback(situation: Situation, tokens_after: int) -> Payback:
    """For a cut that makes the context smaller. Only the ratios of the prices matter."""
    context, gain = situation.context, situation.context.tokens - tokens_after
    prices, surviving_share, basis = situation.prices, _SURVIVING_SHARE, ""
    if not (prices and prices.input):
        if prices := seconds_as_prices(context.history.steps, tokens_after):
            surviving_share, basis = 1, "by the server's own times"
        else:
            prices, basis = TYPICAL_PRICES, "at typical price ratios: this model's prices are unknown"
    read, write = prices.cache_read, prices.write_price(situation.cache.ttl_seconds)
    if situation.cache.is_warm:
        # The newest step has yet to be written, cut or no cut.
        unwritten = estimated_tokens(context.history.steps[-1], context.chars_per_token)
        extra_writes = max(tokens_after - surviving_share * context.fixed_tokens - unwritten, 0)
    else:
        extra_writes = -gain
    reread_tokens, reread_calls = max(_REREAD_TOKENS, situation.rereads.tokens), max(1, situation.rereads.calls)
    cost = extra_writes * (write - read) + reread_tokens * write + reread_calls * tokens_after * read
    saving = (gain - reread_tokens) * read
    calls = 0 if cost <= 0 else cost / saving if saving > 0 else math.inf
    return Payback(calls, _likely_calls(situation, gain), basis)


def _likely_calls(situation: Situation, gain: int) -> float:
    """A cut serves until the context has grown back and the next is due, or until the session ends.

    A session is taken to last about as long again as it has.
    """
    context = situation.context
    recent = context.history.steps[-_GROWTH_STEPS:]
    growth = max(sum(step.chars for step in recent) / len(recent) / context.chars_per_token, _SLOWEST_GROWTH_TOKENS)
    has_ended = situation.moment in ("resume", "boundary") or any(map(ends_work, recent[-1].calls))
    share = _REGROWTH_SHARE_AFTER_WORK if has_ended else _REGROWTH_SHARE
    return min(share * gain / growth, len(context.history.steps), _MOST_CALLS)
