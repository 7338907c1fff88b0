"""The frame that dialogs share."""

from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, Vertical, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from compact.tui.text import line, muted

T = TypeVar("T")

_CLOSE = {"esc": "Close"}


class Fact(NamedTuple):
    name: str
    value: Content


Part = Fact | Content | str


def fact(name: str, *value: Content | str | tuple[str, str]) -> Fact:
    return Fact(name, Content.assemble(*value))


class Dialog(ModalScreen[T]):
    """A title, text that scrolls, and a line of keys."""

    AUTO_FOCUS = "*"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", show=False)]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._frame, self._text, self._keys = Vertical(id="frame"), VerticalGroup(id="text"), Static(id="keys")
        self._frame.border_title = line(title)

    def compose(self) -> ComposeResult:
        with self._frame:
            yield from self.body()
            yield self._keys

    def body(self) -> ComposeResult:
        yield VerticalScroll(self._text)

    def say(self, *parts: Part, keys: Mapping[str, str] = _CLOSE) -> None:
        self._text.remove_children()
        self._text.mount_all(map(_widget, parts))
        named = (Content.assemble((key, "bold $primary"), f" {does}") for key, does in keys.items())
        self._keys.update(Content("   ").join(named))


class YesNoDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "agree", show=False),
        Binding("n", "dismiss", show=False),
    ]

    def __init__(self, question: str, subject: str, consequence: str, verb: str, act: Callable[[], object]) -> None:
        super().__init__(question)
        self._words, self._verb, self._act = (line(subject, "bold"), "", muted(consequence)), verb, act

    def on_mount(self) -> None:
        self.say(*self._words, keys={"y": self._verb, "esc": "Cancel"})

    def action_agree(self) -> None:
        self._act()
        self.dismiss()


def _widget(part: Part) -> Widget:
    if isinstance(part, Fact):
        return HorizontalGroup(Static(Content(part.name), classes="name"), Static(part.value, classes="value"))
    return Static(part, markup=False)
