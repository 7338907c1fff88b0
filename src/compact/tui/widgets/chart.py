"""Context size call by call, as bars of cached and fresh tokens, with the threshold and the cuts.

It is redrawn for every new call, so it is drawn here rather than by plotext, which takes ten times as long.
"""

import math
from bisect import bisect_right
from itertools import groupby, pairwise
from typing import NamedTuple

from textual.content import Content
from textual.widget import Widget

from compact.ledger.accounts import Epoch
from compact.reports.curves import Curve
from compact.tui.text import FAINT, MUTED, lines, muted
from compact.wording import tokens

CACHED, FRESH, THRESHOLD, CUT = "$primary", "$warning", "$error", "$accent"
MARKS = {"cut": "▼", "native compaction": "◆", "undo": "▲"}
WAITING_MARK, REREAD_MARK = "▽", "↻"

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AXIS_CELLS = 6
_WIDEST_BAR_CELLS = 3

_Cell = tuple[str, str]


class _Bar(NamedTuple):
    """Heights are in rows."""

    first_call: int
    height: float
    cached_height: float


class ContextChart(Widget):
    ALLOW_SELECT = False
    curve: Curve | None = None
    epoch: Epoch | None = None
    """The one to point out."""

    def show(self, curve: Curve | None, epoch: Epoch | None = None) -> None:
        if curve is not self.curve or epoch != self.epoch:
            self.curve, self.epoch = curve, epoch
            self.refresh()

    def render(self) -> Content:
        width, height = self.size.width - _AXIS_CELLS - 1, self.size.height - 1
        if self.curve is None or width < 10 or height < 1:
            return Content()
        if not self.curve.prompt_tokens:
            return muted("\n No call has reported its usage yet.")
        top_tokens = _top_tokens(self.curve, height)
        bars = _bars(self.curve, width, height / top_tokens)
        grid = [[self._cell(bar, row) for bar in bars] + [(" ", "")] * (width + 1 - len(bars)) for row in range(height)]
        self._draw_threshold(grid, (self.curve.threshold_tokens or 0) * height / top_tokens)
        _draw_marks(grid, self.curve, bars)
        rows = [_label(row, height, top_tokens) + _joined(cells) for row, cells in enumerate(grid)]
        return lines([*reversed(rows), self._axis(bars, len(self.curve.prompt_tokens), width + 1)])

    def _cell(self, bar: _Bar, row: int) -> _Cell:
        """A cell has two colours, so the top one of a bar takes that of the larger part in it."""
        filled, cached = (round(8 * min(max(height - row, 0), 1)) for height in (bar.height, bar.cached_height))
        filled = max(filled, row == 0)
        is_cached = 2 * cached >= filled
        if not filled:
            return " ", ""
        if filled < 8:
            return _EIGHTHS[filled], CACHED if is_cached else FRESH
        if self.app.no_color:
            return "█" if is_cached else "░", ""
        if cached in (0, 8):
            # The background too, since some fonts leave a gap between rows.
            colour = CACHED if cached else FRESH
            return "█", f"{colour} on {colour}"
        return _EIGHTHS[cached], f"{CACHED} on {FRESH}"

    def _draw_threshold(self, grid: list[list[_Cell]], height: float) -> None:
        if 0 < height < len(grid):
            row = grid[int(height)]
            for x, (character, style) in enumerate(row):
                if character == " ":
                    row[x] = "╌", THRESHOLD
                elif character == "█" and style:
                    row[x] = "╌", f"$background on {style.partition(' ')[0]}"
                elif character == "█":
                    row[x] = "╌", "reverse"

    def _axis(self, bars: list[_Bar], calls: int, width: int) -> Content:
        cells = [("─", FAINT)] * width
        if self.epoch and self.epoch.calls:
            last_call = self.epoch.first_call + self.epoch.calls - 1
            first, last = _column(bars, self.epoch.first_call), _column(bars, last_call + 1) - (last_call + 1 < calls)
            cells[first : last + 1] = [("━", CUT)] * (last + 1 - first)
        end = f" call {calls:,} "
        start = min(len(bars), width - len(end))
        cells[start : start + len(end)] = [(character, MUTED) for character in end]
        return Content.assemble(("0".rjust(_AXIS_CELLS - 1), MUTED), ("└", FAINT), _joined(cells))


def round_top(peak_tokens: float, steps: float) -> float:
    """The top of an axis that reaches the peak in that many round steps."""
    step_tokens = max(peak_tokens / steps, 1)
    unit = 10.0 ** math.floor(math.log10(step_tokens)) / 2
    return steps * unit * math.ceil(step_tokens / unit)


def axis_tokens(count: float) -> str:
    return tokens(count).replace(".0", "")


def _top_tokens(curve: Curve, rows: int) -> float:
    """A threshold far above the calls would flatten them, so it is then left to the legend."""
    peak, threshold = max(curve.prompt_tokens), curve.threshold_tokens or 0
    return round_top(max(peak, threshold * 1.02 if threshold < 2 * peak else 0), rows / _label_spacing(rows))


def _bars(curve: Curve, width: int, rows_per_token: float) -> list[_Bar]:
    """One for each column. Where calls share a column, it has the height of the largest."""
    calls = len(curve.prompt_tokens)
    columns, bars = min(width, calls * _WIDEST_BAR_CELLS), []
    edges = [column * calls // columns for column in range(columns + 1)]
    # A column with calls of two epochs would show the new one's rebuild on the old one's height.
    for epoch in curve.report.account.epochs:
        if 0 < (column := bisect_right(edges, epoch.first_call) - 1) < columns:
            edges[column] = epoch.first_call
    for first, end in pairwise(edges):
        span = slice(first, max(end, first + 1))
        height = max(curve.prompt_tokens[span]) * rows_per_token
        share = sum(curve.cached_tokens[span]) / (sum(curve.prompt_tokens[span]) or 1)
        bars.append(_Bar(first, height, height * share))
    return bars


def _column(bars: list[_Bar], call: int) -> int:
    """The first that begins at or after this call, or else the last."""
    return min(bisect_right(bars, call - 1, key=lambda bar: bar.first_call), len(bars) - 1)


def _draw_marks(grid: list[list[_Cell]], curve: Curve, bars: list[_Bar]) -> None:
    account = curve.report.account
    marks = {_column(bars, e.first_call): MARKS[e.opened_by] for e in account.epochs if e.opened_by != "start"}
    marks |= {_column(bars, call): MARKS["cut"] for call in curve.appending_cut_calls}
    if any(cut.state == "applied" for cut in account.cuts):
        marks[len(bars)] = WAITING_MARK
    for x, mark in marks.items():
        colour = MUTED if mark == MARKS["native compaction"] else CUT
        for row in grid:
            if row[x] in ((" ", ""), ("╌", THRESHOLD)):
                row[x] = "┊", colour
        grid[-1][x] = mark, colour
    top = grid[-1]
    for call, count in curve.rereads:
        x, label = _column(bars, call) + 1, REREAD_MARK + axis_tokens(count)
        room = min([*(other for other in marks if other >= x), len(top)]) - x
        shown = label if len(label) <= room else label[: min(room, 1)]
        top[x : x + len(shown)] = [(character, FRESH) for character in shown]


def _label_spacing(rows: int) -> int:
    return 1 if rows < 4 else 2 if rows < 12 else 4


def _label(row: int, rows: int, top_tokens: float) -> Content:
    """The size at the top of the row."""
    if (row + 1) % _label_spacing(rows):
        return Content.styled("│".rjust(_AXIS_CELLS), FAINT)
    size = axis_tokens(top_tokens * (row + 1) / rows)
    return Content.assemble((size.rjust(_AXIS_CELLS - 1), MUTED), ("┤", FAINT))


def _joined(cells: list[_Cell]) -> Content:
    runs = groupby(cells, key=lambda cell: cell[1])
    return Content.assemble(*(("".join(character for character, _ in run), style) for style, run in runs))
