"""A table that draws only the rows in view. Textual's DataTable measures every cell, which takes seconds."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from compact.tui.text import FAINT, MUTED, line, muted, titled

T = TypeVar("T")


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    cell: Callable[[T], Content | str]
    width: int = 0
    """The one column without a width takes the rest."""
    is_number: bool = False
    from_width: int = 0
    """A narrower table leaves the column out."""


class Table(ScrollView, Generic[T], can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "turn(-1)", show=False),
        Binding("pagedown", "turn(1)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end", "move(1000000000)", show=False),
        Binding("enter", "choose", show=False),
    ]

    def __init__(
        self,
        columns: Sequence[Column[T]],
        *,
        id: str | None = None,
        title: str = "",
        moved: Callable[[], object] = bool,
        chosen: Callable[[T], Awaitable[object]] | None = None,
    ) -> None:
        """`moved` is called when the user moves the cursor, and `chosen` on enter or a double click.

        A message could arrive after their next key.
        """
        super().__init__(id=id, classes="panel" if title else None)
        self.border_title = titled(title)
        self.rows: Sequence[T] = ()
        self.cursor = 0
        self._columns, self._moved, self._chosen, self._when_empty = columns, moved, chosen, ""

    @property
    def current(self) -> T | None:
        return self.rows[self.cursor] if self.rows else None

    def show(self, rows: Sequence[T], cursor: int | None = None, when_empty: str = "") -> None:
        self.rows, self._when_empty = rows, when_empty
        self.virtual_size = Size(0, max(len(rows), 1) + 1)
        self._place_cursor(self.cursor if cursor is None else cursor)

    def action_move(self, rows: int) -> None:
        self._place_cursor(self.cursor + rows)
        self._moved()

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self._rows_in_view)

    async def action_choose(self) -> None:
        if self.rows and self._chosen:
            await self._chosen(self.rows[self.cursor])

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y and (index := self.scroll_offset.y + offset.y - 1) < len(self.rows):
            self.action_move(index - self.cursor)
            if event.chain == 2:
                await self.run_action("choose")

    def on_resize(self) -> None:
        self._reveal_cursor()

    def render_line(self, y: int) -> Strip:
        width, style, index = self.scrollable_content_region.width, self.visual_style, self.scroll_offset.y + y - 1
        if y == 0 and self.rows:
            text = self._row(width, " ", lambda column: Content.styled(column.title, MUTED))
        elif 0 <= index < len(self.rows):
            gutter = "▌" if index == self.cursor else " "
            text = self._row(width, gutter, lambda column: column.cell(self.rows[index]))
            if index == self.cursor:
                style = self.get_visual_style("table--cursor")
                text = text.stylize("reverse", 1) if self.app.no_color and self.has_focus else text
        else:
            text = muted(f" {self._when_empty}" if y == 0 else "")
        text = text.truncate(width, ellipsis=True, pad=True)
        strips = Visual.to_strips(self, text, width, 1, style, apply_selection=False, pad=True)
        return strips[0] if strips else Strip.blank(width)

    @property
    def _rows_in_view(self) -> int:
        return max(self.size.height - 1, 1)

    def _place_cursor(self, index: int) -> None:
        before, self.cursor = self.cursor, max(min(index, len(self.rows) - 1), 0)
        if self.cursor != before:
            self._reveal_cursor()
        self.refresh()

    def _reveal_cursor(self) -> None:
        top = min(max(self.scroll_offset.y, self.cursor - self._rows_in_view + 1), self.cursor)
        if top != self.scroll_offset.y:
            self.call_after_refresh(self.scroll_to, y=top, animate=False)

    def _row(self, width: int, gutter: str, value_of: Callable[[Column[T]], Content | str]) -> Content:
        columns = [column for column in self._columns if width >= column.from_width]
        rest = max(width - 1 - sum(column.width + 1 for column in columns), 1)
        parts = [Content.styled(gutter, "$primary" if self.has_focus else FAINT)]
        for column in columns:
            value, room = value_of(column), column.width or rest
            cell = (line(value) if isinstance(value, str) else value).truncate(room, ellipsis=True)
            gap = room - cell.cell_length
            parts.append((cell.pad_left(gap) if column.is_number else cell.pad_right(gap)).pad_right(1))
        return Content("").join(parts)
