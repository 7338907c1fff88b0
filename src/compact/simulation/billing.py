"""What a simulated call is charged, by its provider's cache rules."""

from collections.abc import Iterable, Sequence

from compact.history.usage import Usage
from compact.ledger.baseline import NATIVE_SUMMARY_TOKENS
from compact.ledger.prices import PriceList
from compact.simulation.calls import RecordedCall

_AUTOMATIC_CACHE_UNIT_TOKENS = 128


class Bill:
    """Unknown for good once one charge has no price."""

    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        self._charges: list[float | None] = []

    def charge(self, usage: Usage, model: str, provider: str, at: float) -> None:
        prices = self._prices.prices(model, provider, usage.prompt_tokens, at)
        self._charges.append(prices.cost_usd(usage) if prices and usage.total_tokens else None)

    def charge_call(self, usage: Usage, call: RecordedCall) -> None:
        self.charge(usage, call.step.model or call.outlook.model, call.step.provider, call.step.at)

    @property
    def cost_usd(self) -> float | None:
        return known_sum(self._charges) if self._charges else None


def known_sum(values: Iterable[float | None]) -> float | None:
    total = 0.0
    for value in values:
        if value is None:
            return None
        total += value
    return total


def real_bill_usd(calls: Sequence[RecordedCall], prices: PriceList, inherited: int = 0) -> float | None:
    bill = Bill(prices)
    for index, call in enumerate(calls[inherited:], inherited):
        if call.outlook.native and call.step.usage:
            bill.charge_call(native_compaction_usage(calls[index - 1].prompt_tokens), call)
        if call.step.usage:
            bill.charge_call(call.step.usage, call)
    return bill.cost_usd


def native_compaction_usage(prompt_tokens: int) -> Usage:
    """Transcripts do not record this call."""
    return Usage(cache_read_tokens=prompt_tokens, output_tokens=NATIVE_SUMMARY_TOKENS)


def surviving_tokens(call: RecordedCall, unchanged_block_tokens: int) -> int:
    """How much of the prefix is still read from the cache after a cut.

    Anthropic writes entries only at breakpoints, and no client puts one on our blocks or before them, so only the tools
    and the system prompt survive. OpenAI's models that charge for writes have one at the end of the first request.
    Other caches match any prefix.
    """
    if "claude" in call.step.model.lower():
        return call.head_tokens
    if call.step.usage and call.step.usage.cache_write_tokens:
        return call.outlook.fixed_tokens
    tokens = call.outlook.fixed_tokens + unchanged_block_tokens
    return tokens - tokens % _AUTOMATIC_CACHE_UNIT_TOKENS
