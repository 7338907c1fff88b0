"""Where each subscription limit stands, and what a dollar of list price takes of it on this user's own history."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import quantiles

import msgspec
from msgspec import Struct

from compact.assistants import adapter_named
from compact.history.limits import Limit
from compact.history.sessions import Call
from compact.ledger.accounts import day_of
from compact.ledger.limits import SAME_RESET_SECONDS, Level
from compact.ledger.totals import total_of
from compact.reports.accounts import SessionReport
from compact.workspace import Workspace

FITTED_SECONDS = 28 * 86_400
"""Providers change what a plan holds, so older readings are left out."""
STRETCH_PERCENT = 3
"""Shares come as whole numbers, so a smaller rise would mostly be rounding."""
FEWEST_STRETCHES = 5
WIDEST_SPREAD = 2.5
"""Between the upper and the lower quartile of the stretches' rates."""
_PAUSE_SECONDS = 1_800
"""What a limit gained over a longer pause was probably used somewhere that we cannot see."""


class Fit(Struct, frozen=True):
    """Percent of a limit for each dollar at list prices: the median of the stretches, and their quartiles."""

    stretches: int
    percent_per_usd: float | None = None
    """None where the data is too thin, or too scattered."""
    low: float | None = None
    high: float | None = None


class LimitReport(Struct, frozen=True):
    limit: Limit
    fit: Fit

    def saved_percent(self, reports: Sequence[SessionReport]) -> float | None:
        """What cuts saved in these sessions in the fitted weeks, as a share of one period's limit. An estimate."""
        first_day = day_of(self.limit.at - FITTED_SECONDS)
        own = (report for report in reports if report.session.assistant == self.limit.assistant)
        lines = (line for report in own for line in report.account.lines if line.day >= first_day)
        usd, rate = total_of(line.totals for line in lines).cut_saving_usd, self.fit.percent_per_usd
        return None if usd is None or rate is None else usd * rate


def limit_reports(workspace: Workspace, assistant: str | None = None) -> list[LimitReport]:
    return [LimitReport(limit, _fit_of(workspace, limit)) for limit in workspace.ledger.limits.newest(assistant)]


def worth_of_cuts(limits: Sequence[LimitReport], reports: Sequence[SessionReport]) -> list[str]:
    """A sentence for each limit that has a fit, and one for each assistant that has cuts but no fit."""
    sentences = []
    for assistant in dict.fromkeys(each.limit.assistant for each in limits):
        title = adapter_named(assistant).title
        own = [
            (each, rate) for each in limits if each.limit.assistant == assistant and (rate := each.fit.percent_per_usd)
        ]
        for each, rate in own:
            sentence = f"Estimate: {title}'s {each.limit.name} limit holds about ${100 / rate:,.0f} at list prices"
            if saved := each.saved_percent(reports):
                sentence += f", so cuts {'saved' if saved > 0 else 'cost'} about {abs(saved):,.0f}% of one in 4 weeks"
            sentences.append(f"{sentence}.")
        if not own and any(r.totals.cut_saving_usd for r in reports if r.session.assistant == assistant):
            sentences.append(
                f"{title}'s readings are too few or too scattered to say what cuts are worth in your plan."
            )
    return sentences


def fitted(rates: Sequence[float]) -> Fit:
    if len(rates) < FEWEST_STRETCHES:
        return Fit(len(rates))
    low, middle, high = quantiles(rates, method="inclusive")
    return Fit(len(rates), middle, low, high) if high <= WIDEST_SPREAD * low else Fit(len(rates))


def rates_of(workspace: Workspace, limit: Limit) -> list[float]:
    """Percent for each dollar, in each stretch of work in which the limit rose by `STRETCH_PERCENT`."""
    levels = workspace.ledger.limits.levels(limit, limit.at - FITTED_SECONDS)
    spans = list(_stretches(levels))
    if not spans:
        return []
    calls = workspace.ledger.sessions.calls_between(limit.assistant, spans[0][0].first_at, spans[-1][1].first_at)
    cost_between = _costs(workspace, calls)
    gains = ((b.limit.used_percent - a.limit.used_percent, cost_between(a.first_at, b.first_at)) for a, b in spans)
    return [percent / usd for percent, usd in gains if usd]


def _fit_of(workspace: Workspace, limit: Limit) -> Fit:
    """A limit on one model is not fitted, since nothing says which calls count against it."""
    if limit.scope:
        return Fit(0)
    key = f"{limit.assistant}/{limit.period_seconds}"
    basis = f"{limit.plan} {limit.resets_at // 3_600} {limit.used_percent // 1} {workspace.prices.basis}"
    if (fit := workspace.ledger.derived.decoded("fit", key, basis, Fit)) is None:
        fit = fitted(rates_of(workspace, limit))
        workspace.ledger.derived.put("fit", [(key, basis, msgspec.msgpack.encode(fit))])
    return fit


def _stretches(levels: Sequence[Level]) -> Iterator[tuple[Level, Level]]:
    """Each starts and ends where a new share was seen to be reached, so that rounding cancels out."""
    start = None
    for before, level in pairwise(levels):
        old, new = before.limit, level.limit
        goes_on = abs(new.resets_at - old.resets_at) < SAME_RESET_SECONDS and level.first_at - old.at < _PAUSE_SECONDS
        if not (goes_on and old.used_percent <= new.used_percent < 100):
            start = None
        elif start is None:
            start = level
        elif new.used_percent - start.limit.used_percent >= STRETCH_PERCENT:
            yield start, level
            start = level


def _costs(workspace: Workspace, calls: Sequence[Call]) -> Callable[[float, float], float | None]:
    """Gives what was spent after one time and up to another; None if that has a call of unknown price."""
    prices = [workspace.prices.listing_for(call).prices(call.usage.prompt_tokens) for call in calls]
    times, unpriced = [call.at for call in calls], [0, *accumulate(price is None for price in prices)]
    spent = [0.0, *accumulate(p.cost_usd(call.usage) if p else 0.0 for call, p in zip(calls, prices, strict=True))]

    def between(start: float, end: float) -> float | None:
        first, last = bisect_right(times, start), bisect_right(times, end)
        return spent[last] - spent[first] if unpriced[last] == unpriced[first] else None

    return between
