"""What a context is made of, as bars."""

from collections.abc import Mapping
from typing import NamedTuple

from compact.tui.text import bar
from compact.tui.widgets.table import Column
from compact.wording import tokens


class Share(NamedTuple):
    name: str
    tokens: int
    share: float


def shares_of(sizes: Mapping[str, int], whole_tokens: int) -> list[Share]:
    return [Share(name, size, size / (whole_tokens or 1)) for name, size in sizes.items()]


def share_columns(name: str) -> list[Column[Share]]:
    return [
        Column(name, lambda row: row.name),
        Column("Tokens", lambda row: tokens(row.tokens), 7, is_number=True),
        Column("Share", lambda row: f"{row.share:.0%}", 5, is_number=True),
        Column("", lambda row: bar(row.share, 18), 18, from_width=60),
    ]
