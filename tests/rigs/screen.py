"""Drives the screen with Textual's pilot, and reads it as a user would."""

import asyncio
import time
from contextlib import asynccontextmanager

from rich.cells import cell_len
from textual.events import Key

from compact.tui.app import CompactApp


class Screen:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text for strip in self.strips]

    @property
    def text(self):
        """On one line, with single spaces."""
        return " ".join(" ".join(self.lines).replace("│", " ").split())

    def line_with(self, text):
        return next(line for line in self.lines if text in line)

    def type_ahead(self, *keys):
        """All at once, where `press` waits for the screen after each."""
        for key in keys:
            self.app.post_message(Key(key, {"slash": "/", "space": " "}.get(key)))

    async def click_on(self, text):
        row, line = [(row, line) for row, line in enumerate(self.lines) if text in line][-1]
        await self.pilot.click(offset=(cell_len(line.partition(text)[0]), row))

    async def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "\n".join(["The condition never held.", *self.lines])
            await asyncio.sleep(0.05)

    async def shows(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def hides(self, text):
        await self.until(lambda: text not in self.text)


@asynccontextmanager
async def screen(size=(80, 24), observe=False, is_demo=False, **flags):
    """From when history has loaded."""
    app = CompactApp(flags, observe=observe, is_demo=is_demo)
    app.animation_level = "none"
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            opened = Screen(pilot)
            await opened.until(lambda: app.model.is_complete)
            await pilot.pause()
            yield opened
    finally:
        app.model.monitor.stop()
        assert app.model.monitor.wait(60)
