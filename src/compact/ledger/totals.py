"""Sums of usage and money. What has no price is counted apart, and never as 0."""

from collections.abc import Iterable
from operator import add
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace


class Totals(Struct, array_like=True, gc=False):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    unpriced_calls: int = 0
    calls_without_usage: int = 0
    """Not among `calls`."""
    priced_usd: float = 0
    cache_saving_usd: float = 0
    baseline_gap_usd: float = 0
    """How much more the baseline would have cost for the same calls."""
    cut_saving_tokens: int = 0
    summariser_calls: int = 0
    summariser_usd: float = 0
    unpriced_cut_effects: int = 0
    """Calls that a cut changed, and summariser calls, that have no price."""
    underpriced_calls: int = 0
    """Billed more than `priced_usd` holds: their tier or a fee has no price, or their usage is incomplete."""
    unpriced_cut_tokens: int = 0
    """The part of `cut_saving_tokens` that has no price."""
    unknown_cut_costs: int = 0
    """Summariser calls that were probably paid for, at an unknown price. Leaving them out would flatter the saving."""
    keep_warm_calls: int = 0
    keep_warm_usd: float = 0
    avoided_rebuilds_usd: float = 0
    """By keep-warm calls."""

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(add, astuple(self), astuple(other)))

    def billed(self) -> "Totals":
        """The session's own calls, without what our cuts and calls changed."""
        return Totals(**{name: getattr(self, name) for name in _BILLED})

    def without_bill(self) -> "Totals":
        return replace(self, **dict.fromkeys(_BILLED, 0))

    @property
    def cost_usd(self) -> float | None:
        """Of the calls that have a price; None if there are only others."""
        return None if self._is_unpriced else self.priced_usd

    @property
    def known_cache_saving_usd(self) -> float | None:
        return None if self._is_unpriced else self.cache_saving_usd

    @property
    def cut_saving_usd(self) -> float | None:
        """Of the models that have a price; None if cuts changed only others."""
        if self.unknown_cut_costs or (self.unpriced_cut_effects and not (self.baseline_gap_usd or self.summariser_usd)):
            return None
        return self.baseline_gap_usd - self.summariser_usd

    @property
    def is_partial(self) -> bool:
        """Whether the dollar figures leave out some of what was billed."""
        return bool(self.unpriced_calls or self.calls_without_usage or self.underpriced_calls)

    @property
    def cached_share(self) -> float:
        return self.cache_read_tokens / (self.input_tokens + self.cache_read_tokens + self.cache_write_tokens or 1)

    @property
    def _is_unpriced(self) -> bool:
        return self.is_partial and self.unpriced_calls == self.calls

    def as_json(self) -> dict[str, Any]:
        is_summariser_unpriced = self.unknown_cut_costs or (
            self.unpriced_cut_effects and self.summariser_calls and not self.summariser_usd
        )
        return {
            "calls": self.calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "cache_write_1h_tokens": self.cache_write_1h_tokens,
            "cost_usd": _rounded(self.cost_usd),
            "cost_is_partial": self.is_partial,
            "unpriced_calls": self.unpriced_calls,
            "calls_without_usage": self.calls_without_usage,
            "underpriced_calls": self.underpriced_calls,
            "cache_saving_usd": _rounded(self.known_cache_saving_usd),
            "cut_saving_usd": _rounded(self.cut_saving_usd),
            "cut_saving_tokens": self.cut_saving_tokens,
            "cut_saving_is_partial": bool(self.unpriced_cut_effects),
            "unpriced_cut_saving_tokens": self.unpriced_cut_tokens,
            "keep_warm_calls": self.keep_warm_calls,
            "keep_warm_cost_usd": _rounded(self.keep_warm_usd),
            "keep_warm_saving_usd": _rounded(self.avoided_rebuilds_usd - self.keep_warm_usd),
            "summariser_calls": self.summariser_calls,
            "summariser_cost_usd": _rounded(None if is_summariser_unpriced else self.summariser_usd),
        }


_BILLED = (*Totals.__struct_fields__[: Totals.__struct_fields__.index("baseline_gap_usd")], "underpriced_calls")


def total_of(parts: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*map(astuple, parts), strict=True)))


def _rounded(usd: float | None) -> float | None:
    return None if usd is None else round(usd, 6)
