"""The rows of the epochs table."""

from textual.content import Content

from compact.reports.curves import Stage
from compact.tui.text import MUTED, STATE_STYLES, line
from compact.tui.widgets.chart import CUT, MARKS, WAITING_MARK
from compact.tui.widgets.table import Column
from compact.wording import STATE_WORDS, dollars, moment, tokens

_OPENERS = {
    "start": "  start",
    "undo": f"{MARKS['undo']} undo",
    "native compaction": f"{MARKS['native compaction']} native",
}


def _opener(stage: Stage) -> Content:
    if cut := stage.cut:
        mark = MARKS["cut"] if cut.was_consumed else WAITING_MARK
        return Content.assemble(
            (f"{mark} ", CUT), f"{cut.policy} ", (STATE_WORDS[cut.state], STATE_STYLES.get(cut.state, "$warning"))
        )
    return Content(_OPENERS[stage.epoch.opened_by] if stage.epoch else "")


def _sizes(stage: Stage) -> Content:
    if stage.epoch:
        return line(f"{tokens(stage.epoch.first_tokens)}–{tokens(stage.epoch.peak_tokens)}" * bool(stage.epoch.calls))
    return line(f"to ~{tokens(stage.cut.tokens_after)}" if stage.cut and stage.cut.tokens_after else "", MUTED)


COLUMNS: list[Column[Stage]] = [
    Column("#", lambda stage: str(stage.epoch.number) if stage.epoch else "", 2, is_number=True),
    Column("Opened by", _opener),
    Column("When", lambda stage: line(moment(stage.at).partition("-")[2], MUTED), 11, from_width=66),
    Column("Calls", lambda stage: f"{stage.epoch.calls:,}" if stage.epoch else "", 5, is_number=True),
    Column("Context", _sizes, 11, is_number=True),
    Column("Cost", lambda stage: dollars(stage.epoch.cost_usd) if stage.epoch else "", 8, True, from_width=52),
]
