"""Text that a block repeats word for word, and how it is shortened when there is no room for all of it."""

import sys
from collections.abc import Callable

from msgspec import Struct

from compact.policies.blocks import Passage, dropped_text, joined, labelled

OPENING = -1
"""The position of messages that came before the first step."""

Placed = tuple[int, Passage]
"""A passage, with the index of the step that it shows or follows."""


class Quote(Struct, frozen=True):
    position: int
    label: str
    text: str
    step_id: str = ""
    source: str = ""
    """The one of `texts_of(step)` that holds it, if that is not `text` itself."""
    max_chars: int = sys.maxsize

    def shown(self, max_chars: int | None = None) -> Passage:
        """Whole if it fits, else its start and its end, and a stub."""
        max_chars = min(self.max_chars, max_chars or sys.maxsize)
        if len(self.text) <= max_chars:
            return labelled(self.label, self.text)
        head, foot = ends(self.text, max_chars)
        stub = dropped_text(self.step_id, self.source or self.text, "whole text")
        return joined([labelled(self.label, f"{head}\n…\n{foot}"), stub])


def ends(text: str, max_chars: int) -> tuple[str, str]:
    """The start and the end of a longer text. They stop at a line's end, or else a word's, if one is near."""
    head, foot = text[: max_chars * 2 // 3], text[len(text) - max_chars // 3 :]
    heads, foots = (head.rpartition(gap)[0] for gap in "\n "), (foot.partition(gap)[2] for gap in "\n ")
    return (
        next((part for part in heads if 2 * len(part) > len(head)), head),
        next((part for part in foots if 2 * len(part) > len(foot)), foot),
    )


def largest(fits: Callable[[int], bool], highest: int) -> int:
    """The largest number up to `highest` that fits, given that all below it do too. 0 if none does."""
    low = 0
    while low < highest:
        middle = (low + highest + 1) // 2
        low, highest = (middle, highest) if fits(middle) else (low, middle - 1)
    return low
