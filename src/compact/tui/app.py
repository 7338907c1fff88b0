"""Takes the monitor's news into the model, and has the page in front show it."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import ContentSwitcher, Footer

from compact.config import load_config
from compact.errors import CompactError
from compact.ledger.sessions import identity
from compact.logs import show_warnings
from compact.simulation.forecast import forecast
from compact.tui import themes
from compact.tui.keys import InOrderApp
from compact.tui.model import Model
from compact.tui.monitor import Halted, Monitor, MonitorUpdate, News
from compact.tui.pages import Page
from compact.tui.pages.sessions import SessionsPage
from compact.tui.session_order import Identity
from compact.tui.text import title_of
from compact.tui.widgets.top_bar import PAGES, Tab, TopBar
from compact.watch.events import Liveness, Loading, Notice
from compact.watch.subprocesses import run_in_subprocess
from compact.wording import harmless

_COUNTDOWN_SECONDS = 30


@dataclass
class _Arrived(Message):
    news: News


class CompactApp(InOrderApp[str]):
    """Its result is why it had to stop, if it did."""

    TITLE = "compact"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    """Each page sets the focus. With no sessions, Textual would give it to the hidden filter."""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"open('{name}')", show=False) for number, name in enumerate(PAGES, 1)),
        Binding("p", "pick_policy", "Policy"),
        Binding("t", "switch_theme", show=False),
        Binding("question_mark", "help", "Help", key_display="?"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, flags: dict[str, Any], *, observe: bool = False, is_demo: bool = False) -> None:
        # Textual obeys an empty NO_COLOR too, which the convention does not.
        if not (has_no_colour := bool(os.environ.get("NO_COLOR"))):
            os.environ.pop("NO_COLOR", None)
        super().__init__(ansi_color=has_no_colour or None)
        config = load_config(**flags)
        self.model = Model(Monitor(self._post, flags, observe=observe), config.policy.strip().lower(), observe, is_demo)
        self._read_saved_policy()
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = themes.WITHOUT_COLOUR if has_no_colour else config.theme
        self.animation_level = "none"
        self._top_bar, self._sessions = TopBar(), SessionsPage(self.model, "sessions")
        self._switcher = ContentSwitcher(self._sessions, initial="sessions")
        self._pages: dict[str, Page] = {"sessions": self._sessions}
        self._nowhere = Path(os.devnull).open("w")  # noqa: SIM115
        self._is_show_due = False

    def compose(self) -> ComposeResult:
        yield from (self._top_bar, self._switcher, Footer())

    def on_mount(self) -> None:
        # Textual's stand-in for stderr has no descriptor, which multiprocessing needs to start intake's workers.
        # Textual puts the real one back when it ends.
        sys.stderr = self._nowhere
        show_warnings(lambda text: self._post(Notice("warning", text)))
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
        self._show()
        self._sessions.enter()
        # A limit counts down to its reset.
        self.set_interval(_COUNTDOWN_SECONDS, self._show)
        self.call_after_refresh(self.model.monitor.start)

    def on_unmount(self) -> None:
        self.model.monitor.stop()
        self._nowhere.close()

    async def action_open(self, name: str) -> None:
        if name not in self._pages:
            page = getattr(import_module(f"compact.tui.pages.{name}"), f"{name.title()}Page")(self.model, name)
            await self._switcher.add_content(page)
            self._pages[name] = page
        self._switcher.current = name
        self._show()
        self._pages[name].enter()

    async def action_jump(self, session: Identity, at: float) -> None:
        await self.action_open("sessions")
        self._sessions.point_out(session, at)

    async def action_pick_policy(self, offered: str = "") -> None:
        from compact.tui.dialogs.policies import PolicyDialog

        await self.push_screen(PolicyDialog(self.model.policy, offered or self.model.policy), self._use_policy)

    def action_switch_theme(self) -> None:
        if not self.no_color:
            self.theme = themes.LIGHT.name if self.current_theme.dark else themes.DARK.name

    async def action_help(self) -> None:
        from compact.tui.dialogs.help import HelpDialog

        await self.push_screen(HelpDialog())

    @on(Tab.Clicked)
    async def _tab_clicked(self, event: Tab.Clicked) -> None:
        await self.action_open(event.name)

    def _use_policy(self, name: str | None) -> None:
        if name:
            self.model.policy = name
            self.model.monitor.choose_policy(name)
            self._read_saved_policy()
            self._show()

    def _read_saved_policy(self) -> None:
        with suppress(CompactError):
            self.model.saved_policy = load_config().policy.strip().lower()

    def _post(self, news: News) -> None:
        """From any thread. The watcher may still have something to say once the screen has gone."""
        with suppress(RuntimeError):
            self.post_message(_Arrived(news))

    @on(_Arrived)
    def _take(self, event: _Arrived) -> None:
        model = self.model
        match news := event.news:
            case MonitorUpdate():
                model.take(news)
                if news.is_complete and not model.is_complete:
                    model.is_complete = model.is_forecasting = True
                    self._forecast()
            case Loading():
                model.loading = news
            case Liveness():
                model.live = news.live
            case Notice():
                self._announce(news)
            case Halted():
                self.exit(news.reason)
        if not self._is_show_due:
            # After whatever else has arrived, so that a burst of news is shown once.
            self._is_show_due = True
            self.call_later(self._show)

    def _announce(self, notice: Notice) -> None:
        self.model.notices.appendleft((time.time(), notice))
        about = title_of(notice.session) if notice.session else ""
        if notice.kind == "warning":
            self.notify(harmless(f"{about}: {notice.text}" if about else notice.text), severity="warning", markup=False)
        elif notice.kind == "cut" and notice.session and identity(notice.session) != self.model.selected:
            self.notify(harmless(f"Cut {about}: {notice.text}"), markup=False)

    def _show(self) -> None:
        self._is_show_due = False
        if not self._sessions.is_attached or not self.is_running:
            return
        name = self._switcher.current or "sessions"
        self._top_bar.show(self.model, name)
        if self.model.selected is None or name == "sessions":
            self._sessions.show()
        if name != "sessions":
            self._pages[name].show()

    @work
    async def _forecast(self) -> None:
        with suppress(CompactError):
            if self.model.reports:
                self.model.forecast = await run_in_subprocess(self.model.monitor.flags, forecast)
        self.model.is_forecasting = False
        self._show()
