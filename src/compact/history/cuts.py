"""What replaces which steps.

After a cut the model reads: the fixed prompt, everything up to and including the first request, `blocks`, and
the steps from `first_kept_id` on, whole but for their thinking.
"""

import re
from typing import Any, Literal

from msgspec import Struct

from compact.history.refs import Stub

CutState = Literal["started", "ready", "applied", "consumed", "abandoned", "failed", "undone"]
Route = Literal["boundary", "live", "proxy"]

BLOCK_OPENING = "This is a record of earlier work in this session, shortened by the program `compact`."
HANDOFF_OPENING = "This is a record of a task that was begun in another session, handed over by the program `compact`."
USER_TAG = "user-message"
TASK_HEADING = "# The task in hand"
EARLIER_HEADING = "# Before that task, oldest first"

_REQUEST = re.compile(rf"^<{USER_TAG}>\n(.*?)\n</{USER_TAG}>$|^{EARLIER_HEADING}$|^{TASK_HEADING}", re.S | re.M)
_MARK = re.compile(r"\[compact cut ([0-9a-f]{12})\]")


class Cut(Struct, frozen=True):
    id: str
    """Twelve hexadecimal digits."""
    policy: str
    blocks: tuple[str, ...]
    """The last one ends with `mark(id)`."""
    first_kept_id: str
    """A tail always has a step: clients take the model to resume on from it."""
    newest_id: str
    """The newest step when the cut was decided."""
    tokens_before: int
    tokens_after: int
    reason: str
    stubs: tuple[Stub, ...] = ()
    """Every ref that the blocks show."""
    opens_epoch: bool = True
    """False if the earlier cut's blocks are a prefix of these."""
    memo: dict[str, Any] = {}
    """Plain JSON that the policy wants back at its next decision."""
    pictures: tuple[str, ...] = ()
    """The refs of the images that follow the blocks: those of the newest request, if it is dropped."""

    @property
    def sizes(self) -> str:
        return f"{self.tokens_before:,} to about {self.tokens_after:,} tokens"


class NoCut(Struct, frozen=True):
    reason: str
    retry_after_seconds: float | None = None
    """Asking again after this long may give a cut even if nothing was added, since the cache will have expired."""


class SummaryRequest(Struct, frozen=True):
    """A policy needs a summary before it can cut. The cut that uses the summary takes this id."""

    id: str
    policy: str
    instructions: str
    text: str
    """What to summarise."""
    max_tokens: int
    first_kept_id: str
    """The step after the last one covered."""
    base_id: str
    """Identifies the context that the snapshot was taken on: `Context.base_id`."""
    blocking: bool
    reason: str
    memo: dict[str, Any] = {}
    follow_up: str = ""
    """Asks for the same as one more turn of the conversation. Empty if the window has no room for that."""


class Summary(Struct, frozen=True):
    request: SummaryRequest
    text: str | None = None
    """None while it is being written."""
    summariser: str = ""
    """Who wrote it: a model's name, or "extractive"."""


def mark(cut_id: str) -> str:
    """Lets a reader tell our cuts from the assistant's own, also where the client writes the records."""
    return f"[compact cut {cut_id}]"


def marked_cut_id(text: str) -> str:
    """The id in the mark that ends this text, or nothing."""
    found = _MARK.fullmatch(text.rstrip().rpartition("\n")[2])
    return found[1] if found else ""


def requests_in(block: str) -> list[str]:
    """The user's words in it, oldest first. Nothing else in a block can put their tag in the first column."""
    requests, task_start, at = list[str](), 0, 0
    for found in _REQUEST.finditer(block):
        if found[1] is not None:
            requests.insert(at, found[1])
            at += 1
        elif found[0] == TASK_HEADING:
            task_start = at = len(requests)
        else:
            at = task_start
    return requests


def without_requests(block: str) -> str:
    return _REQUEST.sub(lambda found: found[0] if found[1] is None else "[a request of the user's]", block)
