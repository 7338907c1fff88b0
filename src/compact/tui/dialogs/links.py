"""A page's links, for the keyboard."""

from collections.abc import Sequence

from textual.app import ComposeResult

from compact.tui.dialogs.dialog import Dialog
from compact.tui.text import MUTED, line
from compact.tui.widgets.table import Column, Table
from compact.wiki.links import Link

_MOST_ROWS = 14
_COLUMNS: list[Column[Link]] = [
    Column("Link", lambda link: link.text),
    Column("Leads to", lambda link: line(link.target, MUTED), 30, from_width=60),
]


class LinksDialog(Dialog[str]):
    def __init__(self, links: Sequence[Link]) -> None:
        super().__init__("Links")
        self._table = Table(_COLUMNS, chosen=self._choose)
        self._links = links

    def body(self) -> ComposeResult:
        yield from (self._table, self._text)

    def on_mount(self) -> None:
        self._table.styles.height = min(len(self._links), _MOST_ROWS) + 1
        self._table.show(self._links)
        self.say(keys={"enter": "Follow", "esc": "Cancel"})

    async def _choose(self, link: Link) -> None:
        self.dismiss(link.target)
