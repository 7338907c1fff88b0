"""The lines of text on the sessions page."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice

from textual.content import Content

from compact.assistants import adapters
from compact.cutting.controls import load_controls
from compact.cutting.situations import session_scopes
from compact.errors import CompactError
from compact.history.sessions import PROXIED
from compact.ledger.totals import total_of
from compact.reports.accounts import SessionReport
from compact.reports.curves import Curve
from compact.tui.model import Model
from compact.tui.text import MUTED, from_home, line, lines, muted, title_of, titled
from compact.tui.widgets.chart import CACHED, CUT, FRESH, MARKS, REREAD_MARK, THRESHOLD
from compact.tui.widgets.figures import figure
from compact.watch.events import Notice
from compact.wording import dollars, duration, short_id, tokens

_NOTICE_STYLES = {"cut": CUT, "learned": "$success", "warning": "$warning", "no cut": MUTED}
_SHOWN_NOTICES = 8
_SOON_SECONDS = 60


def heading(report: SessionReport) -> Content:
    session = report.session
    facts = " · ".join(filter(None, (f"{session.assistant} {short_id(session.id)}", report.account.model)))
    return titled(title_of(session), facts)


def legend(curve: Curve, *, has_colour: bool) -> Content:
    cached, fresh = "■■" if has_colour else "█░"
    keys = [(cached, CACHED, f"{curve.report.totals.cached_share:.0%} cached"), (fresh, FRESH, "fresh")]
    if curve.threshold_tokens:
        keys.append(
            ("╌", THRESHOLD, f"{'proxy: ' * curve.is_proxied}{curve.policy} from {tokens(curve.threshold_tokens)}")
        )
    keys.append((MARKS["cut"], CUT, "cut"))
    if any(epoch.opened_by == "native compaction" for epoch in curve.report.account.epochs):
        keys.append((MARKS["native compaction"], MUTED, "native"))
    if curve.rereads:
        keys.append((REREAD_MARK, FRESH, "reread"))
    return Content("  ").join(Content.assemble((sign, style), muted(f" {name}")) for sign, style, name in keys)


def countdown(report: SessionReport, now: float) -> Content:
    if not report.account.last_call_at:
        return Content()
    left = min(report.cache_seconds_left(now), report.account.ttl_seconds)
    if left <= 0:
        return muted(f"cache cold {duration(-left)}" if -left >= _SOON_SECONDS else "cache cold")
    minutes, seconds = divmod(int(left), 60)
    return Content.assemble(
        muted("cache warm "), (f"{minutes}:{seconds:02}", "bold $warning" if left < _SOON_SECONDS else "bold $success")
    )


def decision(report: SessionReport, *, is_live: bool) -> Content:
    try:
        if scope := load_controls().pause_of(session_scopes(report.session)):
            where = "this session; z" if scope.session else "this project; Z"
            return Content.assemble(("Paused ", "bold $warning"), f"No cuts are made in {where} turns them on again.")
    except CompactError as error:
        return line(str(error), "$error")
    if report.decision:
        text = line(report.decision)
    elif report.session.parent_id:
        text = muted("none: a subagent's session ends with its task")
    elif is_live:
        text = muted("none yet: the policy is asked when it ends or its cache expires")
    else:
        text = muted("none: only sessions that are active while compact runs are cut")
    return Content.assemble(("Last decision ", f"bold {MUTED}"), text)


def asides(family: Iterable[SessionReport]) -> Iterator[Content]:
    """Below the selected session's savings, where there is room."""
    report, *subagents = family
    if rebuilds := report.account.rebuilds:
        usd = [rebuild.cost_usd for rebuild in rebuilds if rebuild.cost_usd is not None]
        cost = dollars(sum(usd) if usd else None, is_partial=len(usd) < len(rebuilds))
        yield figure("Rebuilds", Content(cost), f"{len(rebuilds):,}×, in cost")
    if subagents:
        totals = total_of(subagent.totals for subagent in subagents)
        yield figure("Subagents", Content(dollars(totals.cost_usd, is_partial=totals.is_partial)), "not in cost")


def activity(model: Model) -> Content:
    return lines(_event(at, notice) for at, notice in islice(model.notices, _SHOWN_NOTICES))


def welcome() -> Content:
    places = [(a.title, ", ".join(map(from_home, a.roots()))) for a in adapters() if a.name != PROXIED]
    return lines(
        [
            Content.styled("No transcripts yet", "bold"),
            "",
            "Start a session in your assistant and it appears here. Looking in:",
            "",
            *(Content.assemble(f"  {title:<13}", muted(roots)) for title, roots in places),
            "",
            Content.assemble("To see a made-up session instead, quit and run  ", ("compact demo", "bold $primary")),
        ]
    )


def _event(at: float, notice: Notice) -> Content:
    when = time.strftime("%H:%M ", time.localtime(at))
    about = f"{short_id(notice.session.id)} " if notice.session else ""
    kind = Content.styled(f"{notice.kind} ", _NOTICE_STYLES[notice.kind])
    return Content.assemble(muted(when + about), kind, line(notice.text))
