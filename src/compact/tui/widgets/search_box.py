"""A line to type in, above the table that it narrows."""

from collections.abc import Callable
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input

from compact.tui.widgets.table import Table

_MOST_CHARS = 200


class SearchBox(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("enter", "leave", "Done"),
    ]

    def __init__(self, table: Table[Any], placeholder: str, changed: Callable[[], object]) -> None:
        super().__init__(placeholder=placeholder, compact=True, max_length=_MOST_CHARS, select_on_focus=False)
        self.cursor_blink = False
        self._table, self._changed = table, changed

    def enter(self) -> None:
        """Selects the last query now: `select_on_focus` acts later, and would select the first letters of the next."""
        self.screen.set_focus(self)
        self.select_all()

    def watch_value(self) -> None:
        if self.is_mounted:
            self._changed()

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)

    def action_leave(self) -> None:
        self.screen.set_focus(self._table)
