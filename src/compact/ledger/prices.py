"""List prices and context windows, from genai-prices and the user's overrides. An unknown price is None, never 0."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from compact.history.sessions import Call
from compact.history.usage import PriceOverride, Prices
from compact.ledger.derived import Derived
from compact.ledger.model_names import TIERS_IN_NAMES, find_model

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

DAY_SECONDS = 86_400

_DISCOUNTS = ("flex", "batch")
_IN_THE_US, _US_FACTOR = "us", 1.1
"""Anthropic's price for inference that stays in the US. genai-prices does not list it."""


class Listing(Struct, frozen=True):
    """One model on one day."""

    tiers: tuple[tuple[int, Prices], ...] = ()
    """The prices for a whole request whose prompt is larger than the number, the largest number first."""
    window_tokens: int | None = None
    search_usd: float | None = None
    is_lower_bound: bool = False
    """The call's tier costs more than the standard one, whose prices these are, and has none listed."""

    def prices(self, prompt_tokens: int) -> Prices | None:
        for above, prices in self.tiers:
            if prompt_tokens > above:
                return prices
        return None


class PriceList:
    def __init__(self, overrides: Mapping[str, PriceOverride] | None = None, store: Derived | None = None) -> None:
        """With a `store`, looked-up prices are kept, since importing genai-prices takes longer than a hook may."""
        self._overrides = {model.lower(): override for model, override in (overrides or {}).items()}
        self._store = store
        self._listings: dict[tuple[str, str, int, str], Listing] = {}
        spec = find_spec("genai_prices")
        data = Path(spec.origin or "").with_name("data.py").stat() if spec else None
        self._edition = f"{data.st_size}-{data.st_mtime_ns}" if data else ""
        self.basis = f"{self._edition} {self._overrides}"
        """Changes whenever any price may have."""

    def prices(self, model: str, provider: str = "", prompt_tokens: int = 0, at: float = 0) -> Prices | None:
        """As they were at that time, or are now."""
        return self.listing(model, provider, at).prices(prompt_tokens)

    def window_tokens(self, model: str, provider: str = "") -> int | None:
        return self.listing(model, provider).window_tokens

    def listing(self, model: str, provider: str = "", at: float = 0, tier: str = "") -> Listing:
        key = model, provider, int((at if at > 0 else time.time()) // DAY_SECONDS), tier
        if key not in self._listings:
            self._listings[key] = self._overridden(*key) if model.lower() in self._overrides else self._listed(*key)
        return self._listings[key]

    def listing_for(self, call: Call) -> Listing:
        return self.listing(call.model, call.provider, call.at, call.terms.tier if call.terms else "")

    def _overridden(self, model: str, provider: str, day: int, tier: str) -> Listing:
        own = self._overrides[model.lower()]
        prices = _filled(own.input, own.output, own.cache_read, own.cache_write, own.cache_write_1h)
        listed = self._listed(model, provider, day, "")
        is_lower_bound = bool(set(tier.split()).difference(_DISCOUNTS))
        return Listing(((-1, prices),), own.window_tokens or listed.window_tokens, listed.search_usd, is_lower_bound)

    def _listed(self, model: str, provider: str, day: int, tier: str) -> Listing:
        key = f"{provider}/{model}/{day}/{tier}"
        if self._store and (stored := self._store.decoded("listing", key, self._edition, Listing)):
            return stored
        listing = _look_up(model, provider, day, tier)
        if self._store:
            self._store.put("listing", [(key, self._edition, msgspec.msgpack.encode(listing))])
        return listing


def _look_up(model: str, provider: str, day: int, tier: str) -> Listing:
    from genai_prices.types import TieredPrices

    info = find_model(model, provider)
    if info is None:
        return Listing()
    named = [word for word in TIERS_IN_NAMES if model.lower().endswith(f"-{word}") and word not in info.id.lower()]
    words = {*tier.split(), *named} - {_IN_THE_US}
    moment = datetime.fromtimestamp(min(day, 100_000) * DAY_SECONDS, UTC)
    variants = [each for each in info.price_variants or () if not each.constraint or each.constraint.active(moment)]
    context = {key: word for each in variants for key, word in each.when.items() if word in words}
    unlisted = words.difference(context.values())
    if unlisted.intersection(_DISCOUNTS):
        return Listing((), info.context_window)
    listed = info.get_prices(moment, context)
    tiered = [price for price in vars(listed).values() if isinstance(price, TieredPrices)]
    starts = sorted({-1, *(tier.start for price in tiered for tier in price.tiers)}, reverse=True)
    factor = _US_FACTOR if _IN_THE_US in tier.split() else 1
    tiers = tuple((start, prices) for start in starts if (prices := _prices_above(listed, start, factor)))
    searches = vars(listed).get("web_searches_kcount")
    return Listing(tiers, info.context_window, float(searches) / 1_000 if searches else None, bool(unlisted))


def _prices_above(listed: "ModelPrice", start: int, factor: float) -> Prices | None:
    from genai_prices.types import calc_unit_price

    def price(name: str) -> float | None:
        value = vars(listed).get(f"{name}_mtok")
        return None if value is None else factor * float(calc_unit_price(value, 1, start + 1, 1))

    input, output, *cache = map(price, Prices.__struct_fields__)
    return None if input is None or output is None else _filled(input, output, *cache)


def _filled(input: float, output: float, read: float | None, write: float | None, hour: float | None) -> Prices:
    write = input if write is None else write
    return Prices(input, output, input if read is None else read, write, write if hour is None else hour)
