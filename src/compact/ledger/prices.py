"""List prices and context windows, from genai-prices and the user's overrides. An unknown price is None, never 0."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from compact.history.usage import PriceOverride, Prices
from compact.ledger.derived import Derived

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

DAY_SECONDS = 86_400


class Listing(Struct, frozen=True):
    """One model on one day."""

    tiers: tuple[tuple[int, Prices], ...] = ()
    """The prices for a whole request whose prompt is larger than the number, the largest number first."""
    window_tokens: int | None = None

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
        self._listings: dict[tuple[str, str, int], Listing] = {}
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

    def listing(self, model: str, provider: str = "", at: float = 0) -> Listing:
        key = model, provider, int((at if at > 0 else time.time()) // DAY_SECONDS)
        if key not in self._listings:
            self._listings[key] = self._overridden(*key) if model.lower() in self._overrides else self._listed(*key)
        return self._listings[key]

    def _overridden(self, model: str, provider: str, day: int) -> Listing:
        own = self._overrides[model.lower()]
        prices = _filled(own.input, own.output, own.cache_read, own.cache_write, own.cache_write_1h)
        return Listing(((-1, prices),), own.window_tokens or self._listed(model, provider, day).window_tokens)

    def _listed(self, model: str, provider: str, day: int) -> Listing:
        key = f"{provider}/{model}/{day}"
        if self._store and (stored := self._store.decoded("listing", key, self._edition, Listing)):
            return stored
        listing = _look_up(model, provider, day)
        if self._store:
            self._store.put("listing", [(key, self._edition, msgspec.msgpack.encode(listing))])
        return listing


def _look_up(model: str, provider: str, day: int) -> Listing:
    from genai_prices.types import TieredPrices

    info = _find_model(model, provider)
    if info is None:
        return Listing()
    listed = info.get_prices(datetime.fromtimestamp(min(day, 100_000) * DAY_SECONDS, UTC))
    tiered = [price for price in vars(listed).values() if isinstance(price, TieredPrices)]
    starts = sorted({-1, *(tier.start for price in tiered for tier in price.tiers)}, reverse=True)
    tiers = tuple((start, prices) for start in starts if (prices := _prices_above(listed, start)))
    return Listing(tiers, info.context_window)


def _find_model(model: str, provider: str) -> "ModelInfo | None":
    """A provider that genai-prices does not know, such as a gateway, is taken to charge the maker's prices."""
    from genai_prices.data_snapshot import get_snapshot

    # Claude Code marks the large window as "model[1m]".
    name = model.partition("[")[0]
    for provider_id in dict.fromkeys((provider or None, None)):
        try:
            return get_snapshot().find_provider_model(name, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _prices_above(listed: "ModelPrice", start: int) -> Prices | None:
    from genai_prices.types import calc_unit_price

    def price(name: str) -> float | None:
        value = vars(listed).get(f"{name}_mtok")
        return None if value is None else float(calc_unit_price(value, 1, start + 1, 1))

    input, output, *cache = map(price, Prices.__struct_fields__)
    return None if input is None or output is None else _filled(input, output, *cache)


def _filled(input: float, output: float, read: float | None, write: float | None, hour: float | None) -> Prices:
    write = input if write is None else write
    return Prices(input, output, input if read is None else read, write, write if hour is None else hour)
