"""Drives the screen with Textual's pilot, and reads it as a user would."""

import asyncio
import time
from contextlib import asynccontextmanager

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
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            opened = Screen(pilot)
            await opened.until(lambda: app.model.is_complete)
            await pilot.pause()
            yield opened
    finally:
        app.model.monitor.stop()
        assert app.model.monitor.wait(60)
