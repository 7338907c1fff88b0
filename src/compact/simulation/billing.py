"""What a simulated call is charged, by its provider's cache rules."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from compact.history.providers import has_anthropic_cache
from compact.history.usage import Usage
from compact.ledger.baseline import NATIVE_SUMMARY_TOKENS
from compact.ledger.model_names import is_local
from compact.ledger.prices import PriceList
from compact.simulation.calls import RecordedCall

_AUTOMATIC_CACHE_UNIT_TOKENS = 128


Part = Literal[
    "cache_reads", "cache_writes", "output", "summary_input", "summary_output", "rereads", "native", "keep_warm"
]
"""Of a bill. The first three are the agent's own calls; `cache_writes` has their uncached input too."""
_OWN_PARTS: tuple[Part, Part, Part] = ("cache_reads", "cache_writes", "output")


class Bill:
    """Unknown for good once one charge has no price."""

    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        self._charges: list[float | None] = []
        self.uncached_tokens = 0
        self.parts_usd: dict[Part, float] = dict.fromkeys(get_args(Part), 0.0)

    def charge(
        self, usage: Usage, model: str, provider: str, at: float, parts: tuple[Part, Part, Part], tier: str = ""
    ) -> None:
        """`parts` take what was read from the cache, the rest of the prompt, and the output."""
        prices = self._prices.listing(model, provider, at, tier).prices(usage.prompt_tokens)
        self._charges.append(prices.cost_usd(usage) if prices and usage.total_tokens else None)
        self.uncached_tokens += usage.prompt_tokens - usage.cache_read_tokens
        if prices:
            read = prices.cost_usd(Usage(cache_read_tokens=usage.cache_read_tokens))
            output = prices.cost_usd(Usage(output_tokens=usage.output_tokens))
            for part, usd in zip(parts, (read, prices.cost_usd(usage) - read - output, output), strict=True):
                self.parts_usd[part] += usd

    def charge_call(self, usage: Usage, call: RecordedCall, part: Part | None = None) -> None:
        parts: tuple[Part, Part, Part] = (part, part, part) if part else _OWN_PARTS
        self.charge(usage, call.step.model or call.outlook.model, call.step.provider, call.step.at, parts, call.tier)

    def charge_beside(self, call: RecordedCall) -> None:
        """A cut is taken not to change these."""
        for each in call.beside:
            tier = each.terms.tier if each.terms else ""
            self.charge(each.usage, each.model, each.provider, each.at, _OWN_PARTS, tier)

    def charge_summary(self, usage: Usage, model: str, provider: str, at: float) -> None:
        self.charge(usage, model, provider, at, ("summary_input", "summary_input", "summary_output"))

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
            bill.charge_beside(call)
    return bill.cost_usd


def native_compaction_usage(prompt_tokens: int) -> Usage:
    """Transcripts do not record this call."""
    return Usage(cache_read_tokens=prompt_tokens, output_tokens=NATIVE_SUMMARY_TOKENS)


def surviving_tokens(
    call: RecordedCall, unchanged_block_tokens: int, common_tokens: int, *, has_breakpoint: bool
) -> int:
    """How much of the prefix is still read from the cache after a cut.

    Anthropic writes entries only at breakpoints, and no client puts one on our blocks or before them, so only the tools
    and the system prompt survive. OpenAI's models that charge for writes have one at the end of the first request.
    The proxy adds one after the blocks, which is found again if a cut only appends. Other caches match any prefix,
    and so also the `common_tokens` with which the new blocks begin as the old ones did.
    """
    is_claude = has_anthropic_cache(call.step.model)
    needs_breakpoint = is_claude or bool(call.step.usage and call.step.usage.cache_write_tokens)
    if needs_breakpoint and has_breakpoint and unchanged_block_tokens:
        return call.outlook.fixed_tokens + unchanged_block_tokens
    if needs_breakpoint:
        return call.head_tokens if is_claude else call.outlook.fixed_tokens
    tokens = call.outlook.fixed_tokens + max(unchanged_block_tokens, common_tokens)
    return tokens if is_local(call.step.model, call.step.provider) else tokens - tokens % _AUTOMATIC_CACHE_UNIT_TOKENS
