"""95% intervals in which each transition is one sample. Its tests and its repeats are not independent."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, median, quantiles, stdev

from msgspec import Struct

MIN_TRANSITIONS = 6
"""With fewer, even a win on every one of them would happen by chance more than once in twenty times."""


class Estimate(Struct, frozen=True):
    mean: float
    transitions: int
    interval: tuple[float, float] | None
    """None if there are too few transitions."""


class Spread(Struct, frozen=True):
    """Times are skewed, so their mean alone misleads."""

    count: int
    least: float
    median: float
    ninth_decile: float
    most: float


def spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    ninth_decile = quantiles(values, n=10, method="inclusive")[-1] if len(values) > 1 else values[0]
    return Spread(len(values), min(values), median(values), ninth_decile, max(values))


def estimate(values: Sequence[float], weights: Sequence[float] | None = None) -> Estimate:
    """Student's t. A weighted mean is a ratio of sums, whose variance is taken from its linearisation."""
    weights = weights or [1] * len(values)
    mean, count = fmean(values, weights), len(values)
    if count < MIN_TRANSITIONS:
        return Estimate(mean, count, None)
    deviation = stdev(weight * (value - mean) for value, weight in zip(values, weights, strict=True)) / fmean(weights)
    margin = t_quantile(count - 1) * deviation / math.sqrt(count)
    return Estimate(mean, count, (mean - margin, mean + margin))


def t_quantile(freedom: int) -> float:
    """At 97.5%, by the Cornish-Fisher series. From five degrees of freedom on, it is right to three decimals."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return math.fsum(term / freedom**power for power, term in enumerate(terms))
