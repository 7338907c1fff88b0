"""Styled text. Nothing here parses markup, so what a transcript says is shown as it is."""

from collections.abc import Iterable
from pathlib import Path

from textual.content import Content

from compact.history.sessions import Session
from compact.wording import dollars, harmless, one_line, short_id, without_links

MUTED = "$foreground 62%"
STATE_STYLES = {"consumed": "$success", "failed": "$error", "abandoned": MUTED, "undone": MUTED}
FAINT = "$foreground 28%"
_MOST_CHARS = 100_000
_TITLE_CELLS = 46


def line(text: str, style: str = "") -> Content:
    return Content.styled(one_line(text), style)


def muted(text: str) -> Content:
    return Content.styled(harmless(text), MUTED)


def passage(text: str) -> str:
    """Of a length that can be laid out at once."""
    more = f"\n\n… and {len(text) - _MOST_CHARS:,} more characters" if len(text) > _MOST_CHARS else ""
    return harmless(text[:_MOST_CHARS]).expandtabs(4) + more


def lines(parts: Iterable[Content | str]) -> Content:
    return Content("\n").join(parts)


def saving(usd: float | None) -> Content:
    style = MUTED if usd is None else "bold $error" if usd < 0 else "bold $success"
    return Content.styled(dollars(usd), style)


def bar(share: float, cells: int) -> Content:
    halves = round(2 * cells * min(max(share, 0), 1))
    return Content.styled("━" * (halves // 2) + "╸" * (halves % 2), "$primary")


def title_of(session: Session) -> str:
    return one_line(without_links(session.title) or short_id(session.id))


def from_home(path: Path) -> str:
    return harmless(str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path))


def titled(title: str, note: str = "") -> Content:
    """For a panel's border."""
    return Content.assemble(
        Content(title).truncate(_TITLE_CELLS, ellipsis=True),
        (f" {one_line(note)} " if note else " ", f"not bold {MUTED}"),
    )
