"""Version numbers as tags and changelog headings write them."""

import re
from typing import NamedTuple

PATTERN = (
    r"(?P<numbers>\d{1,9}(?:\.\d{1,9})+)"
    r"(?:[-._]?(?P<stage>dev|alpha|beta|pre|rc|post|a|b)[-._]?(?P<serial>\d{0,9})(?![a-z]))?"
)
_STAGES = {"dev": -4, "a": -3, "alpha": -3, "b": -2, "beta": -2, "pre": -1, "rc": -1, "": 0, "post": 1}


class Version(NamedTuple):
    """Ordered as releases are. 1.2 equals 1.2.0."""

    numbers: tuple[int, ...]
    stage: int = 0
    serial: int = 0


def version_in(text: str) -> Version | None:
    if not (found := re.search(PATTERN, text.lower())):
        return None
    numbers = [*map(int, found["numbers"].split("."))]
    while numbers and not numbers[-1]:
        numbers.pop()
    return Version(tuple(numbers), _STAGES[found["stage"] or ""], int(found["serial"] or 0))
