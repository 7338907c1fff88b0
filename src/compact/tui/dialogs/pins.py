"""The selected session's pins, with a line to add one."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from compact.errors import CompactError
from compact.sessions.steering import LIMITS, Steering
from compact.tui.dialogs.dialog import Dialog
from compact.tui.text import line, muted
from compact.tui.widgets.search_box import SearchBox
from compact.tui.widgets.table import Column, Table

_MOST_CHARS = 2_000


class PinsDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "pin", show=False, priority=True),
        Binding("tab", "switch_scope", show=False, priority=True),
        Binding("ctrl+x", "unpin", show=False, priority=True),
    ]

    def __init__(self, title: str, of_session: Steering, of_project: Steering) -> None:
        super().__init__(f"Pins: {title}")
        self._of_session, self._of_project, self._is_for_project = of_session, of_project, False
        self._table: Table[tuple[str, str]] = Table(
            [Column("Kept through every cut", lambda row: line(row[0])), Column("Cost", lambda row: muted(row[1]), 40)]
        )
        self._box = SearchBox(self._table, "A sentence, or @ and a file's path", lambda: None)
        self._box.max_length = _MOST_CHARS

    def body(self) -> ComposeResult:
        yield from (self._table, self._box, self._text)

    def on_mount(self) -> None:
        self._box.enter()
        self._do(lambda: "")

    def action_switch_scope(self) -> None:
        self._is_for_project = not self._is_for_project
        self._do(lambda: "")

    def action_pin(self) -> None:
        typed, steering = self._box.value.strip(), self._of_project if self._is_for_project else self._of_session
        if self._do(lambda: steering.pin(path=typed[1:]) if typed.startswith("@") else steering.pin(typed)):
            self._box.value = ""

    def action_unpin(self) -> None:
        if self._table.rows:
            self._do(lambda: self._of_session.unpin(str(self._table.cursor + 1)))

    def _do(self, action: Callable[[], str]) -> bool:
        scope, other = ("project", "session") if self._is_for_project else ("session", "project")
        keys = {"enter": f"Pin for this {scope}", "tab": other.title(), "ctrl+x": "Unpin", "esc": "Close"}
        try:
            said: Content = muted(action() or LIMITS)
            self._table.show(self._of_session.pin_rows(), when_empty="Nothing is pinned.")
        except CompactError as error:
            self.say(line(str(error), "$error"), keys=keys)
            return False
        self.say(said, keys=keys)
        return True
