"""What tokens cost in time, on a server that reports it.

A cached token is free to read, but every new token attends to it. So the time for a new token grows in a line with
the context before it, and the slope of that line is the price of a cached token.
"""

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, median

from compact.history.steps import Step
from compact.history.usage import Prices

_RECENT_CALLS, _FEWEST_CALLS = 40, 5
_FEWEST_NEW_TOKENS = 32
"""With fewer, the time is mostly that of starting."""


def seconds_as_prices(steps: Sequence[Step], context_tokens: int) -> Prices | None:
    """Seconds per million tokens: for each call that reads one, and for prefilling a context of that size."""
    timed = [(step.usage, step.seconds) for step in steps[-_RECENT_CALLS:] if step.usage and step.seconds]
    prefills = [
        (usage.cache_read_tokens + usage.input_tokens / 2, seconds.prefill / usage.input_tokens)
        for usage, seconds in timed
        if usage.input_tokens >= _FEWEST_NEW_TOKENS
    ]
    if len(prefills) < _FEWEST_CALLS:
        return None
    outputs = [(usage.prompt_tokens, s.output / usage.output_tokens) for usage, s in timed if usage.output_tokens > 1]
    slope, output_slope = _slope(prefills), _slope(outputs)
    # The median leaves out the rewrites after cuts.
    read = slope * median(usage.input_tokens for usage, _ in timed)
    read += output_slope * fmean(usage.output_tokens for usage, _ in timed)
    at_start = max(median(seconds - slope * position for position, seconds in prefills), 0)
    write = 1e6 * (at_start + slope * context_tokens / 2)
    return Prices(write, 0, 1e6 * read, write, write) if write else None


def _slope(points: Sequence[tuple[float, float]]) -> float:
    """The median over all pairs, which a few calls on a busy machine do not move."""
    slopes = [(y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in combinations(points, 2) if x1 != x2]
    return max(median(slopes), 0) if slopes and len(points) >= _FEWEST_CALLS else 0
