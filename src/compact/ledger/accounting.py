"""Works a session's account out from its calls and cuts."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from compact.history.harm import Charge, Harm
from compact.history.sessions import Call, NativeCompaction, PrefixChange
from compact.history.usage import Prices
from compact.ledger.accounts import Account, Rebuild
from compact.ledger.baseline import Baseline, Change, budget_of
from compact.ledger.cache import lifetime_seconds, rebuilt_tokens, was_warm
from compact.ledger.cuts import CutRecord
from compact.ledger.model_names import is_local
from compact.ledger.prices import PriceList
from compact.ledger.rebuild_causes import cause_of, told_of
from compact.ledger.sessions import SessionRow
from compact.ledger.tally import NO_USAGE, PrefixEvent, Tally, in_epochs
from compact.ledger.totals import Totals


class Facts(Struct, frozen=True):
    """What the ledger holds on one session."""

    row: SessionRow
    call_batches: Callable[[], Iterable[Sequence[Call]]]
    natives: list[NativeCompaction]
    cuts: list[CutRecord]
    summariser_calls: list[Call]
    overhead_steps: dict[float, int]
    idle_compaction_tokens: Callable[[], int | None]
    """Asked only of a session that has a baseline, since it reads the assistant's settings."""
    misses: dict[float, PrefixChange]
    harm: Harm | None = None


def account_of(
    facts: Facts, price_list: PriceList, window_tokens: int | None, reserve_tokens: int, since: float | None = None
) -> Account:
    """`window_tokens` is the user's setting. Lines and rebuilds from before `since` are left out."""
    since = -math.inf if since is None else since
    tally = Tally(_events(facts), price_list, since)
    for batch in facts.call_batches():
        tally.add(batch)
    tally.finish()

    last, ttl_seconds = tally.last, lifetime_seconds(tally.recent)
    listed = price_list.listing(last.model, last.provider, last.at).window_tokens if last else None
    peak = max((epoch.peak_tokens for epoch in tally.epochs), default=0)
    stated, runs_locally = (
        window_tokens or facts.row.session.window_tokens,
        last and is_local(last.model, last.provider),
    )
    budget = budget_of(stated, listed, peak, facts.natives, reserve_tokens, bool(runs_locally))
    for call, totals in _keep_warm_effects(facts, ttl_seconds, price_list):
        tally.charge(call, totals)
    for call in (call for call in facts.summariser_calls if not call.aside):
        price = None if call.usage == NO_USAGE else _price_of(call, price_list)
        usd = price.cost_usd(call.usage) if price else 0
        totals = Totals(summariser_calls=1, summariser_usd=usd, unpriced_cut_effects=price is None)
        is_session_priced = bool(last and _price_of(last, price_list))
        totals.unknown_cut_costs = price is None and is_session_priced and not is_local(call.model, call.provider)
        tally.charge(call, totals)
    reread_usd = 0.0
    if facts.row.overhead_tokens or any(change.by_us for change in tally.changes.values()):
        sizes = budget.usable_tokens, tally.smallest_tokens, ttl_seconds, facts.idle_compaction_tokens()
        charges = {c.at: c for cut in (facts.harm.aftermaths if facts.harm else ()) for c in cut.charges}
        for call, totals in _cut_effects(facts, tally.changes, Baseline(*sizes), price_list, charges):
            tally.charge(call, totals)
            reread_usd -= totals.baseline_gap_usd if charges and call.at >= since else 0
        for call, totals in _cut_effects(facts, tally.changes, Baseline(*sizes), price_list, {}) if charges else ():
            reread_usd += totals.baseline_gap_usd if call.at >= since else 0

    rebuilds = _rebuilds(tally, facts.misses, ttl_seconds, price_list) if tally.uses_cache else ()
    return Account(
        tally.lines,
        tally.epochs,
        [each for each in rebuilds if each.at >= since],
        facts.cuts,
        budget,
        ttl_seconds,
        last.model if last else "",
        tally.recent[-1].usage.prompt_tokens if tally.recent else 0,
        tally.recent[-1].at if tally.recent else 0,
        harm=facts.harm,
        reread_usd=reread_usd,
    )


def _events(facts: Facts) -> Iterator[PrefixEvent]:
    for native in facts.natives:
        yield PrefixEvent(native.at, "native compaction")
    for cut in facts.cuts:
        if consumed_at := cut.reached.get("consumed"):
            yield PrefixEvent(consumed_at, "cut", cut.id, cut.removed_tokens, cut.opens_epoch)
            if undone_at := cut.reached.get("undone"):
                yield PrefixEvent(undone_at, "undo", cut.id, -cut.removed_tokens)


def _cut_effects(
    facts: Facts, changes: dict[int, Change], baseline: Baseline, price_list: PriceList, charges: dict[float, Charge]
) -> Iterator[tuple[Call, Totals]]:
    for index, call in enumerate(call for batch in facts.call_batches() for call in in_epochs(batch)):
        overhead = facts.row.overhead_tokens if call.at >= facts.row.overhead_since else 0
        change = changes.get(index) or Change()
        charge = charges.get(call.at)
        if index and call.at in facts.overhead_steps and not change.native:
            instead = baseline.skip(change, facts.overhead_steps[call.at])
        elif charge and charge.is_whole_step and not change.native:
            instead = baseline.skip(change, charge.tokens)
        else:
            instead = baseline.instead_of(call, change, overhead)
            if charge:
                baseline.skip(Change(), charge.tokens)
        if instead == [call.usage]:
            continue
        totals = Totals(cut_saving_tokens=sum(usage.prompt_tokens for usage in instead) - call.usage.prompt_tokens)
        if price := _price_of(call, price_list):
            listing = price_list.listing_for(call)
            usd = sum((listing.prices(usage.prompt_tokens) or price).cost_usd(usage) for usage in instead)
            totals.baseline_gap_usd = usd - price.cost_usd(call.usage)
        else:
            totals.unpriced_cut_effects, totals.unpriced_cut_tokens = 1, totals.cut_saving_tokens
        yield call, totals


def _keep_warm_effects(facts: Facts, ttl_seconds: float, price_list: PriceList) -> Iterator[tuple[Call, Totals]]:
    """Each one's cost, and the rebuild spared to a call that read the cache after a pause longer than it lives."""
    warming = [call for call in facts.summariser_calls if call.aside]
    for call in warming:
        price = _price_of(call, price_list)
        yield call, Totals(keep_warm_calls=1, keep_warm_usd=price.cost_usd(call.usage) if price else 0)
    calls = (call for batch in facts.call_batches() for call in in_epochs(batch)) if warming else ()
    for previous, call in pairwise(calls):
        is_kept = call.at - previous.at > ttl_seconds and any(previous.at < each.at < call.at for each in warming)
        if is_kept and was_warm(previous.usage, call.usage) and (price := _price_of(call, price_list)):
            yield call, Totals(avoided_rebuilds_usd=price.rebuild_usd(call.usage.cache_read_tokens, ttl_seconds))


def _rebuilds(
    tally: Tally, misses: dict[float, PrefixChange], ttl_seconds: float, price_list: PriceList
) -> Iterator[Rebuild]:
    told = told_of([call for *_, call in tally.rebuilding], misses)
    for index, previous, call in tally.rebuilding:
        change = tally.changes.get(index)
        tokens, usd = rebuilt_tokens(previous.usage, call.usage, change is not None), None
        if price := _price_of(call, price_list):
            written = price.cache_write_1h if call.usage.cache_write_1h_tokens else price.cache_write
            usd = tokens * ((written if call.usage.cache_write_tokens else price.input) - price.cache_read) / 1e6
        cause = cause_of(previous, told.get(call.key, call), change, ttl_seconds)
        yield Rebuild(call.at, index, cause, tokens, max(call.at - previous.at, 0), usd)


def _price_of(call: Call, price_list: PriceList) -> Prices | None:
    return price_list.listing_for(call).prices(call.usage.prompt_tokens)
