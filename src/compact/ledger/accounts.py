"""A session's account, worked out from its calls and cuts: usage by day and model, epochs, and cache rebuilds."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from compact.history.sessions import Call, NativeCompaction
from compact.history.situation import Budget
from compact.history.usage import Prices, Usage
from compact.ledger.baseline import Baseline, Change
from compact.ledger.cache import SMALLEST_CACHED_TOKENS, Cause, lifetime_seconds, rebuilt_tokens
from compact.ledger.cuts import CutRecord
from compact.ledger.prices import PriceList
from compact.ledger.sessions import SessionRow
from compact.ledger.totals import Totals, total_of

Opener = Literal["start", "cut", "undo", "native compaction"]
_QUARTER_HOUR_SECONDS, _DAY_SECONDS = 900, 86_400
_NO_USAGE = Usage()


class Facts(Struct, frozen=True):
    """What the ledger holds on one session."""

    row: SessionRow
    calls: list[Call]
    natives: list[NativeCompaction]
    cuts: list[CutRecord]
    summariser_calls: list[Call]
    errands: dict[float, int] = {}


class Line(Struct, frozen=True, array_like=True):
    day: str
    """In local time."""
    model: str
    totals: Totals


class Epoch(Struct, frozen=True):
    number: int
    opened_by: Opener
    cut_id: str
    started_at: float
    first_call: int
    """An index into the session's calls that have usage and are no asides."""
    calls: int
    first_tokens: int
    peak_tokens: int
    last_tokens: int
    cost_usd: float | None


class Rebuild(Struct, frozen=True):
    at: float
    call: int
    cause: Cause
    tokens: int
    idle_seconds: float
    cost_usd: float | None
    """Beyond what reading those tokens from the cache would have cost."""


class Account(Struct, frozen=True):
    lines: list[Line]
    epochs: list[Epoch]
    rebuilds: list[Rebuild]
    cuts: list[CutRecord]
    budget: Budget
    ttl_seconds: float
    model: str = ""
    context_tokens: int = 0
    """The last call's prompt."""
    last_call_at: float = 0

    @property
    def totals(self) -> Totals:
        return total_of(line.totals for line in self.lines)


class _Event(Struct, frozen=True):
    at: float
    kind: Opener
    cut_id: str = ""
    removed_tokens: int = 0
    opens_epoch: bool = True


def account_of(facts: Facts, price_list: PriceList, budget: Budget) -> Account:
    calls = [call for call in facts.calls if call.usage != _NO_USAGE and not call.aside]
    prompts = [call.usage.prompt_tokens for call in calls]
    ttl_seconds = lifetime_seconds(calls)
    events = sorted(_events(facts), key=lambda event: event.at)
    times = [call.at for call in calls]
    placed = [(bisect_left(times, event.at), event) for event in events]
    changes = _changes(placed)

    # Of several events before one call, the last made the prefix that it saw.
    openers = {0: _Event(times[0], "start")} if calls else {}
    openers |= {index: event for index, event in placed if event.opens_epoch and calls}
    epochs: list[Epoch] = []
    parts: dict[tuple[str, str], list[Totals]] = defaultdict(list)
    for start, end in pairwise([*sorted(openers), len(calls)]):
        runs = list(_priced_runs(calls[start:end], price_list))
        epochs.append(_epoch(len(epochs) + 1, openers[start], start, prompts[start:end], runs))
        for call, totals in runs:
            parts[day_of(call.at), call.model].append(totals)
    for call, totals in _extras(facts, calls, price_list):
        parts[day_of(call.at), call.model].append(totals)
    if calls and (facts.row.overhead_tokens or any(change.by_us for change in changes.values())):
        baseline = Baseline(budget.usable_tokens, min(prompts), ttl_seconds)
        for call, totals in _cut_effects(facts, calls, changes, baseline, price_list):
            parts[day_of(call.at), call.model].append(totals)

    return Account(
        [Line(day, model, total_of(totals)) for (day, model), totals in sorted(parts.items())],
        epochs,
        list(_rebuilds(calls, prompts, changes, ttl_seconds, price_list)),
        facts.cuts,
        budget,
        ttl_seconds,
        next((call.model for call in reversed(facts.calls) if not call.aside), ""),
        prompts[-1] if prompts else 0,
        times[-1] if times else 0,
    )


def day_of(at: float) -> str:
    return _day_of_quarter_hour(int(at // _QUARTER_HOUR_SECONDS)) if at > 0 else "unknown"


@lru_cache(maxsize=4_096)
def _day_of_quarter_hour(number: int) -> str:
    """Every time zone is a whole number of quarter hours from UTC."""
    return time.strftime("%Y-%m-%d", time.localtime(number * _QUARTER_HOUR_SECONDS))


def _events(facts: Facts) -> Iterator[_Event]:
    for native in facts.natives:
        yield _Event(native.at, "native compaction")
    for cut in facts.cuts:
        if consumed_at := cut.reached.get("consumed"):
            yield _Event(consumed_at, "cut", cut.id, cut.removed_tokens, cut.opens_epoch)
            if undone_at := cut.reached.get("undone"):
                yield _Event(undone_at, "undo", cut.id, -cut.removed_tokens)


def _changes(placed: Sequence[tuple[int, _Event]]) -> dict[int, Change]:
    changes: dict[int, Change] = {}
    for index, event in placed:
        change = changes.setdefault(index, Change())
        change.removed_tokens += event.removed_tokens
        change.native |= event.kind == "native compaction"
        change.by_us |= event.kind != "native compaction"
    return changes


def _priced_runs(calls: Sequence[Call], price_list: PriceList) -> Iterator[tuple[Call, Totals]]:
    """The totals of each run of calls on one day, model and price, with its first call."""
    for _, same_listing in groupby(
        calls, lambda call: (call.at // _DAY_SECONDS, day_of(call.at), call.model, call.provider)
    ):
        run = list(same_listing)
        listing = price_list.listing(run[0].model, run[0].provider, run[0].at)
        usages = [call.usage for call in run]
        if len(listing.tiers) <= 1:
            yield run[0], _priced(usages, listing.prices(0))
        else:
            tiers = [listing.prices(usage.prompt_tokens) for usage in usages]
            for price in dict.fromkeys(tiers):
                yield run[0], _priced([u for u, tier in zip(usages, tiers, strict=True) if tier == price], price)


def _priced(usages: Sequence[Usage], price: Prices | None) -> Totals:
    usage = Usage(*map(sum, zip(*map(astuple, usages), strict=True)))
    totals = Totals(len(usages), *astuple(usage))
    if price:
        totals.priced_usd = price.cost_usd(usage)
        totals.cache_saving_usd = price.cost_usd(Usage(usage.prompt_tokens, usage.output_tokens)) - totals.priced_usd
    else:
        totals.unpriced_calls = len(usages)
    return totals


def _extras(facts: Facts, in_epochs: Sequence[Call], price_list: PriceList) -> Iterator[tuple[Call, Totals]]:
    for call in facts.calls if len(in_epochs) < len(facts.calls) else ():
        if call.usage == _NO_USAGE:
            yield call, Totals(calls_without_usage=1)
        elif call.aside:
            yield from _priced_runs([call], price_list)
    for call in facts.summariser_calls:
        price = None if call.usage == _NO_USAGE else _price_of(call, price_list)
        usd = price.cost_usd(call.usage) if price else 0
        yield call, Totals(summariser_calls=1, summariser_usd=usd, unpriced_cut_effects=price is None)


def _cut_effects(
    facts: Facts,
    calls: Sequence[Call],
    changes: dict[int, Change],
    baseline: Baseline,
    price_list: PriceList,
) -> Iterator[tuple[Call, Totals]]:
    for index, call in enumerate(calls):
        overhead = facts.row.overhead_tokens if call.at >= facts.row.overhead_since else 0
        change = changes.get(index) or Change()
        if index and call.at in facts.errands and not change.native:
            instead = baseline.skip(change, facts.errands[call.at])
        else:
            instead = baseline.instead_of(call, change, overhead)
        if instead == [call.usage]:
            continue
        totals = Totals(cut_saving_tokens=sum(usage.prompt_tokens for usage in instead) - call.usage.prompt_tokens)
        if price := _price_of(call, price_list):
            listing = price_list.listing(call.model, call.provider, call.at)
            usd = sum((listing.prices(usage.prompt_tokens) or price).cost_usd(usage) for usage in instead)
            totals.baseline_gap_usd = usd - price.cost_usd(call.usage)
        else:
            totals.unpriced_cut_effects = 1
        yield call, totals


def _epoch(number: int, opener: _Event, start: int, prompts: Sequence[int], runs: list[tuple[Call, Totals]]) -> Epoch:
    sizes, cost = prompts or [0], total_of(totals for _, totals in runs).cost_usd
    return Epoch(
        number, opener.kind, opener.cut_id, opener.at, start, len(prompts), sizes[0], max(sizes), sizes[-1], cost
    )


def _rebuilds(
    calls: Sequence[Call], prompts: Sequence[int], changes: dict[int, Change], ttl_seconds: float, price_list: PriceList
) -> Iterator[Rebuild]:
    if not any(call.usage.cache_read_tokens or call.usage.cache_write_tokens for call in calls):
        return
    for index in [
        i for i in range(1, len(calls)) if prompts[i - 1] - calls[i].usage.cache_read_tokens >= SMALLEST_CACHED_TOKENS
    ]:
        previous, call = calls[index - 1], calls[index]
        if tokens := rebuilt_tokens(previous.usage, call.usage, index in changes):
            usd = None
            if price := _price_of(call, price_list):
                written = price.cache_write_1h if call.usage.cache_write_1h_tokens else price.cache_write
                usd = tokens * ((written if call.usage.cache_write_tokens else price.input) - price.cache_read) / 1e6
            cause = _cause(previous, call, changes.get(index), ttl_seconds)
            yield Rebuild(call.at, index, cause, tokens, max(call.at - previous.at, 0), usd)


def _price_of(call: Call, price_list: PriceList) -> Prices | None:
    return price_list.prices(call.model, call.provider, call.usage.prompt_tokens, call.at)


def _cause(previous: Call, call: Call, change: Change | None, ttl_seconds: float) -> Cause:
    """A cache that had expired anyway was not broken by anything else."""
    if call.at - previous.at > ttl_seconds:
        return "idle"
    if change:
        return "native compaction" if change.native else "cut"
    if call.model != previous.model:
        return "model changed"
    return "tools changed" if previous.changes_tools else "unknown"
