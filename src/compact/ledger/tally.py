"""One pass over a session's calls, a batch at a time, so that memory does not grow with the session."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple, replace

from compact.history.sessions import Call, Terms
from compact.history.usage import Usage, usage_sum
from compact.ledger.accounts import Epoch, Line, Opener, day_of
from compact.ledger.baseline import Change
from compact.ledger.cache import RECENT_CALLS, SMALLEST_CACHED_TOKENS, rebuilt_tokens
from compact.ledger.prices import DAY_SECONDS, Listing, PriceList
from compact.ledger.totals import Totals

NO_USAGE = Usage()
_PRICED_BY = attrgetter("model", "provider", "terms")


class PrefixEvent(Struct, frozen=True):
    at: float
    kind: Opener
    cut_id: str = ""
    removed_tokens: int = 0
    opens_epoch: bool = True


def in_epochs(calls: Iterable[Call]) -> list[Call]:
    return [call for call in calls if call.usage != NO_USAGE and not call.aside]


class Tally:
    """Indices count the calls that are `in_epochs`. `lines` leave out the calls before `since`."""

    def __init__(self, events: Iterable[PrefixEvent], price_list: PriceList, since: float = -math.inf) -> None:
        self._since = since
        self._events, self._price_list = deque(sorted(events, key=lambda event: event.at)), price_list
        self._totals: dict[tuple[str, str], Totals] = {}
        self._epoch_totals = Totals()
        self._count = 0
        self.epochs: list[Epoch] = []
        self.changes: dict[int, Change] = {}
        self.rebuilding: list[tuple[int, Call, Call]] = []
        """Each call that rebuilt the cache: its index, the call before it, and itself."""
        self.recent: list[Call] = []
        self.last: Call | None = None
        """With or without usage."""
        self.smallest_tokens = 0
        self.uses_cache = False

    @property
    def lines(self) -> list[Line]:
        return [Line(day, model, totals) for (day, model), totals in sorted(self._totals.items())]

    def charge(self, call: Call, totals: Totals) -> None:
        if call.at < self._since:
            return
        key = day_of(call.at), call.model
        self._totals[key] = self._totals[key] + totals if key in self._totals else totals

    def add(self, batch: Sequence[Call]) -> None:
        calls = in_epochs(batch)
        self.last = next((call for call in reversed(batch) if not call.aside), self.last)
        for call in batch if len(calls) < len(batch) else ():
            if call.usage == NO_USAGE:
                self.charge(call, Totals(calls_without_usage=1))
            elif call.aside:
                self.charge(*next(self._priced_runs([call])))
        if calls:
            self._add_to_epochs(calls)

    def finish(self) -> None:
        """What happened after the last call opens an epoch that is still empty."""
        if self._count:
            for opener in self._place([], until=float("inf")).values():
                self._open(opener, self._count)

    def _add_to_epochs(self, calls: list[Call]) -> None:
        prompts = [(u := call.usage).input_tokens + u.cache_read_tokens + u.cache_write_tokens for call in calls]
        openers = {} if self._count else {0: PrefixEvent(calls[0].at, "start")}
        openers |= self._place(calls, until=calls[-1].at)
        for start, end in pairwise([*sorted({0, *openers}), len(calls)]):
            if start in openers:
                self._open(openers[start], self._count + start)
            self._extend_epoch(calls[start:end], prompts[start:end])
        self._find_rebuilds(calls, prompts)
        self.smallest_tokens = min(*prompts, self.smallest_tokens if self._count else prompts[0])
        self.uses_cache |= any(call.usage.cache_read_tokens or call.usage.cache_write_tokens for call in calls)
        self.recent = (self.recent + calls)[-RECENT_CALLS:]
        self._count += len(calls)

    def _place(self, calls: Sequence[Call], until: float) -> dict[int, PrefixEvent]:
        """Notes each event's change, and gives those that open an epoch by their place in the batch."""
        openers = {}
        while self._events and self._events[0].at <= until:
            event = self._events.popleft()
            place = bisect_left(calls, event.at, key=lambda call: call.at)
            change = self.changes.setdefault(self._count + place, Change())
            change.removed_tokens += event.removed_tokens
            change.native |= event.kind == "native compaction"
            change.by_us |= event.kind != "native compaction"
            if event.opens_epoch:
                # Of several before one call, the last made the prefix that it saw.
                openers[place] = event
        return openers

    def _open(self, opener: PrefixEvent, index: int) -> None:
        self.epochs.append(Epoch(len(self.epochs) + 1, opener.kind, opener.cut_id, opener.at, index, 0, 0, 0, 0, 0))
        self._epoch_totals = Totals()

    def _extend_epoch(self, calls: Sequence[Call], prompts: Sequence[int]) -> None:
        for call, totals in self._priced_runs(calls):
            self.charge(call, totals)
            self._epoch_totals += totals
        epoch = self.epochs[-1]
        self.epochs[-1] = replace(
            epoch,
            calls=epoch.calls + len(calls),
            first_tokens=epoch.first_tokens if epoch.calls else prompts[0],
            peak_tokens=max(epoch.peak_tokens, *prompts),
            last_tokens=prompts[-1],
            cost_usd=self._epoch_totals.cost_usd,
        )

    def _find_rebuilds(self, calls: list[Call], prompts: list[int]) -> None:
        before = self.recent[-1:]
        run, sizes = before + calls, [call.usage.prompt_tokens for call in before] + prompts
        unread = (
            i for i in range(1, len(run)) if sizes[i - 1] - run[i].usage.cache_read_tokens >= SMALLEST_CACHED_TOKENS
        )
        for place in unread:
            index = self._count + place - len(before)
            if rebuilt_tokens(run[place - 1].usage, run[place].usage, index in self.changes):
                self.rebuilding.append((index, run[place - 1], run[place]))

    def _priced_runs(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Totals]]:
        """The totals of the calls of each day, model and price, with the first of them."""
        for run in (run for day in self._days(calls) for run in _priced_alike(day)):
            listing = self._price_list.listing_for(run[0])
            usages = [call.usage for call in run]
            if len(listing.tiers) <= 1:
                yield run[0], _priced(usages, listing, run[0].terms)
            else:
                tiers = [listing.prices(usage.prompt_tokens) for usage in usages]
                for price in dict.fromkeys(tiers):
                    alike = [usage for usage, tier in zip(usages, tiers, strict=True) if tier == price]
                    yield run[0], _priced(alike, listing, run[0].terms)

    def _days(self, calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
        """Prices change with the day in UTC, and lines with the local one."""

        def day(call: Call) -> tuple[float, bool, str, bool]:
            return call.at // DAY_SECONDS, call.at > 0, day_of(call.at), call.at >= self._since

        while calls:
            end = bisect_right(calls, day(calls[0]), lo=1, key=day)
            yield calls[:end]
            calls = calls[end:]


def _priced_alike(calls: Iterable[Call]) -> Iterable[list[Call]]:
    groups: dict[object, list[Call]] = {}
    for key, run in groupby(calls, _PRICED_BY):
        groups.setdefault(key, []).extend(run)
    return groups.values()


def _priced(usages: Sequence[Usage], listing: Listing, terms: Terms | None) -> Totals:
    usage = usage_sum(usages)
    totals = Totals(len(usages), *astuple(usage))
    if price := listing.prices(usages[0].prompt_tokens):
        totals.priced_usd = price.cost_usd(usage)
        totals.cache_saving_usd = price.cost_usd(Usage(usage.prompt_tokens, usage.output_tokens)) - totals.priced_usd
        if terms:
            totals.priced_usd += len(usages) * terms.searches * (listing.search_usd or 0)
        if listing.is_lower_bound or (terms and (terms.is_incomplete or (terms.searches and not listing.search_usd))):
            totals.underpriced_calls = len(usages)
    else:
        totals.unpriced_calls = len(usages)
    return totals
