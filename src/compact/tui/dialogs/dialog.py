"""The frame that dialogs share."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from compact.tui.text import line, lines, muted

T = TypeVar("T")


class Dialog(ModalScreen[T]):
    """A title, text that scrolls, and a line of keys."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", show=False)]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._frame, self._text, self._keys = Vertical(id="frame"), Static(id="text"), Static(id="keys")
        self._frame.border_title = line(title)

    def compose(self) -> ComposeResult:
        with self._frame:
            yield from self.body()
            yield self._keys

    def body(self) -> ComposeResult:
        yield VerticalScroll(self._text)

    def say(self, *text: Content | str, keys: dict[str, str] | None = None) -> None:
        self._text.update(lines(text))
        named = (keys or {"esc": "Close"}).items()
        self._keys.update(
            Content("   ").join(Content.assemble((key, "bold $primary"), f" {does}") for key, does in named)
        )


class Question(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", show=False),
        Binding("n", "dismiss(False)", show=False),
    ]

    def __init__(self, question: str, subject: str, consequence: str, verb: str) -> None:
        super().__init__(question)
        self._words, self._verb = (line(subject, "bold"), "", muted(consequence)), verb

    def on_mount(self) -> None:
        self.say(*self._words, keys={"y": self._verb, "esc": "Cancel"})
