"""What a call used, and what that costs."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

MAX_TOKENS = 2**40
TokenCount = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
"""For what a transcript says. A record with any other count is damaged, and its sums could not be stored."""

_Dollars = Annotated[float, Meta(ge=0, le=1e6)]


class Usage(Struct, frozen=True, array_like=True, gc=False):
    input_tokens: int = 0
    """Prompt tokens neither read from the cache nor written to it."""
    output_tokens: int = 0
    """Reasoning included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """The part of `cache_write_tokens` that lives for an hour."""

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens


def usage_sum(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*map(astuple, usages), strict=True)))


class Seconds(Struct, frozen=True, array_like=True):
    """What a call took, as the server itself reports."""

    prefill: float
    output: float


class Prices(Struct, frozen=True):
    """List prices in dollars per million tokens. Where writing the cache is free, a write costs what input does."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    def cost_usd(self, usage: Usage) -> float:
        return (
            usage.input_tokens * self.input
            + usage.output_tokens * self.output
            + usage.cache_read_tokens * self.cache_read
            + (usage.cache_write_tokens - usage.cache_write_1h_tokens) * self.cache_write
            + usage.cache_write_1h_tokens * self.cache_write_1h
        ) / 1e6

    def write_price(self, ttl_seconds: float) -> float:
        return self.cache_write_1h if ttl_seconds >= 3600 else self.cache_write

    def rebuild_usd(self, tokens: int, ttl_seconds: float) -> float:
        """What writing them to the cache again costs beyond reading them."""
        return tokens * (self.write_price(ttl_seconds) - self.cache_read) / 1e6


class PriceOverride(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens. An omitted cache price is that of input, and a 1-hour write that of a write."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None
    window_tokens: Annotated[int, Meta(ge=1)] | None = None
