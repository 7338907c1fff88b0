"""The cost and the three savings. Each is named with where it comes from, and they are never added."""

from collections.abc import Sequence

from textual.content import Content

from compact.assistants import adapter_named
from compact.history.limits import Limit
from compact.ledger.totals import total_of
from compact.reports.accounts import SessionReport
from compact.tui.text import MUTED, lines, muted, saving
from compact.wording import WHY_NEGATIVE, counted, dollars, tokens

_NAME_CELLS, _AMOUNT_CELLS = 11, 11
PENDING = muted("…")


def figure(name: str, amount: Content, source: str) -> Content:
    return Content.assemble(
        name.ljust(_NAME_CELLS), amount.pad_left(max(_AMOUNT_CELLS - len(amount), 1)), muted(f" {source}")
    )


def figures(reports: Sequence[SessionReport], simulated: Content, *, is_brief: bool) -> Content:
    totals = total_of(report.totals for report in reports)
    consumed = sum(cut.was_consumed for report in reports for cut in report.account.cuts)
    cost = Content.styled(dollars(totals.cost_usd, is_partial=totals.is_partial), "bold")
    by_cache = Content(dollars(totals.known_cache_saving_usd, is_partial=totals.is_partial))
    if consumed or totals.summariser_calls or totals.cut_saving_tokens:
        net = "net estimate" if is_brief else f"estimated for {counted(consumed, 'cut')} sent, net of their costs"
        if (totals.cut_saving_usd or 0) < 0:
            net = "not repaid yet" if is_brief else WHY_NEGATIVE
        if totals.cut_saving_usd is None and totals.cut_saving_tokens:
            by_cuts = figure("Cuts saved", Content(tokens(totals.cut_saving_tokens)), "tokens, of unknown price")
        else:
            by_cuts = figure("Cuts saved", saving(totals.cut_saving_usd), net)
    else:
        by_cuts = figure("Cuts saved", muted("–"), "none sent yet" if is_brief else "no call has carried a cut yet")
    prices = "list prices" if is_brief else "at API list prices" + "; + leaves out what is unknown" * totals.is_partial
    usage = "not by us" if is_brief else "by the provider's cache and not by us"
    return lines([by_cuts, simulated, figure("Cost", cost, prices), figure("Cache saved", by_cache, usage)])


def limit_line(limit: Limit, now: float) -> Content:
    style = "$warning" if limit.is_nearly_spent(now) or limit.runs_out_at(now) else MUTED
    return Content.styled(f"{adapter_named(limit.assistant).title} {limit.in_words(now)}", style)
