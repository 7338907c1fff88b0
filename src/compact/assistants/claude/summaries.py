"""A live cut as the text of the client's own summary record, and the way back from that record."""

import re
from collections.abc import Sequence

from compact.history.cuts import BLOCK_OPENING, USER_TAG

_BEFORE_REQUEST = f"The user's first request was:\n<{USER_TAG}>\n"
_AFTER_REQUEST = f"\n</{USER_TAG}>\n\n"
_BEFORE_TASK = "The agent that started you gave you this task:\n<task>\n"
_AFTER_TASK = "\n</task>\n\n"
_OURS = re.compile(
    rf"(?:\A|\nSummary:\n)(?:{re.escape(_BEFORE_REQUEST)}(.*?){re.escape(_AFTER_REQUEST)}"
    rf"|{re.escape(_BEFORE_TASK)}(.*?){re.escape(_AFTER_TASK)})?"
    rf"({re.escape(BLOCK_OPENING)}.*\n\[compact cut [0-9a-f]{{12}}\])$",
    re.DOTALL | re.MULTILINE,
)


def summary_text(request: str, blocks: Sequence[str], *, is_subagent: bool = False) -> str:
    """A subagent's task was written by a model, and must not pass as the user's words."""
    before, after = (_BEFORE_TASK, _AFTER_TASK) if is_subagent else (_BEFORE_REQUEST, _AFTER_REQUEST)
    opening = f"{before}{request}{after}" if request.strip() else ""
    return opening + "\n\n".join(blocks)


def with_empty_lines(text: str) -> str:
    """The client makes one empty line of several in a summary. A space on every other one keeps them all."""
    return re.sub(r"\n\n(?=\n)", "\n\n ", text)


def parts_of_ours(summary: str) -> list[str]:
    """The first request, if it has one, and the blocks, without the client's words around them. Nothing if a model
    wrote this summary."""
    found = _OURS.search(summary)
    return list(filter(None, found.groups())) if found else []
