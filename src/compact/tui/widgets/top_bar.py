"""The pages' tabs and the watcher's state, with lines below for progress, a forecast and the plan's limits."""

import math
import time

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message

from compact.tui.model import Model
from compact.tui.text import FAINT, MUTED, bar, muted, saving
from compact.tui.widgets.figures import limit_line
from compact.tui.widgets.label import Label

PAGES = ("sessions", "bill", "compare", "wiki")
_BAR_CELLS = 20


class Tab(Label):
    ALLOW_SELECT = False

    class Clicked(Message):
        def __init__(self, name: str) -> None:
            super().__init__()
            self.name = name

    def __init__(self, name: str, text: Content) -> None:
        super().__init__()
        self.target, self.text = name, text

    def on_click(self) -> None:
        self.post_message(self.Clicked(self.target))


class TopBar(Vertical):
    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Label(id="name")
            for number, name in enumerate(PAGES, 1):
                yield Tab(name, Content.assemble((f"{number} ", MUTED), name.title()))
            yield Label(id="state")
        yield Label(id="banner")
        yield Label(id="limit")

    def show(self, model: Model, page: str) -> None:
        self.query_one("#name", Label).show(Content("compact"))
        for tab in self.query(Tab):
            tab.set_class(tab.target == page, "-current")
        self.query_one("#state", Label).show(_state(model))
        for name, text in (("#banner", _banner(model, page)), ("#limit", _limit(model, page))):
            label = self.query_one(name, Label)
            label.display = bool(text)
            label.show(text)


def _state(model: Model) -> Content:
    live = sum(key in model.reports and not model.reports[key].session.parent_id for key in model.live)
    return Content.assemble(
        ("observing " if model.observe else "policy ", "$warning" if model.observe else MUTED),
        (model.policy, "bold"),
        (" here only" * (model.policy != model.saved_policy and not (model.observe or model.is_demo)), "$warning"),
        (f"  ● {live} live", "$success") if live else "",
    )


def _limit(model: Model, page: str) -> Content:
    """The one that runs out first, or else the fullest. The Bill page lists them all."""
    now = time.time()
    running = [each.limit for each in model.limits if now < each.limit.resets_at]
    if page != "sessions" or not running:
        return Content()
    line = limit_line(min(running, key=lambda limit: (limit.runs_out_at(now) or math.inf, -limit.used_percent)), now)
    return line + muted(" · o hands over") if any(limit.is_nearly_spent(now) for limit in running) else line


def _banner(model: Model, page: str) -> Content:
    if model.is_demo:
        return Content.assemble(
            ("DEMO", "bold $warning"), muted(" Made-up sessions in a scratch folder. The cuts are real.")
        )
    if not model.is_complete:
        done, total = (model.loading.done_bytes, model.loading.total_bytes) if model.loading else (0, 0)
        if done == total:
            return muted("Reading transcripts…")
        filled = bar(done / total, _BAR_CELLS)
        rest = Content.styled("━" * (_BAR_CELLS - filled.cell_length), FAINT)
        return Content.assemble(
            muted("Reading transcripts "), filled, rest, f" {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
        )
    forecast = model.forecast
    if page != "sessions" or not forecast or (forecast.saving_usd or 0) <= 0 or model.has_consumed_cuts:
        return Content()
    return Content.assemble(
        muted("auto would have saved "),
        saving(forecast.saving_usd),
        muted(f" ({forecast.saving_percent:.0f}%, simulated). Run: "),
        (forecast.command, "bold"),
    )
