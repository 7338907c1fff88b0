"""Several curves of context size on one chart."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.app import RenderResult
from textual.color import Color
from textual_plotext import PlotextPlot

from compact.tui.widgets.chart import axis_tokens, round_top

_MOST_POINTS = 400
_TICKS = 4


class Series(NamedTuple):
    prompt_tokens: Sequence[int]
    colour: str
    marker: str
    """For a terminal without colour."""


class CurvesPlot(PlotextPlot):
    _series: Sequence[Series] = ()

    def on_mount(self) -> None:
        self.theme = "clear"

    def show(self, series: Sequence[Series]) -> None:
        self._series = series
        self.refresh()

    def render(self) -> RenderResult:
        if not self._series or self.size.height < 4:
            return ""
        plot, calls = self.plt, len(self._series[0].prompt_tokens)
        plot.clear_data()
        step = -(-calls // _MOST_POINTS)
        for sizes, colour, marker in self._series:
            peaks = [max(sizes[call : call + step]) for call in range(0, len(sizes), step)]
            numbers = list(range(1, len(sizes) + 1, step))
            plot.plot(numbers, peaks, color=Color.parse(colour).rgb, marker=marker if self.app.no_color else "braille")
        steps = 2 if self.size.height < 16 else 4
        top = round_top(max(max(series.prompt_tokens) for series in self._series), steps)
        levels = [top * step / steps for step in range(steps + 1)]
        plot.frame(False)
        plot.ylim(0, top)
        plot.yticks(levels, [f"{axis_tokens(level):>5} " for level in levels])
        ticks = sorted({max(calls * tick // _TICKS, 1) for tick in range(_TICKS + 1)})
        plot.xticks([*ticks], [f"{tick:,}" for tick in ticks])
        return super().render()
