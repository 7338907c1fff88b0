"""Text that changes often."""

from textual.content import Content
from textual.widget import Widget

from compact.tui.text import titled


class Label(Widget):
    """Unlike Textual's Static, it repaints only when its text has changed, and lays out only when its size may have."""

    def __init__(self, *, id: str | None = None, title: str = "") -> None:
        super().__init__(id=id, classes="panel" if title else None)
        self.border_title = titled(title)
        self.text = Content()

    def show(self, text: Content) -> None:
        if not text.is_same(self.text):
            is_auto = any(size and size.is_auto for size in (self.styles.width, self.styles.height))
            needs_layout = is_auto and len(text) != len(self.text)
            self.text = text
            self.refresh(layout=needs_layout)

    def render(self) -> Content:
        return self.text
