"""What each call took from earlier steps: the names that it used and the lines that it edited.

If a policy has dropped one of them, the call is a miss. This matches strings; it cannot tell what a model understood.
"""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

from compact.history.accesses import Edit, accesses
from compact.history.steps import History, Step
from compact.history.tools import arguments_text
from compact.policies.auto.names import names_in

_SHORTEST_LINE_CHARS = 20
_MAX_TEXT_CHARS = 1_000_000
"""No client sends a longer one whole."""
_LINE_PREFIX = re.compile(r"^[ \t]*\d+[→\t:|]", re.MULTILINE)


class Need(Struct, frozen=True, gc=False):
    text: str
    source: int
    """Index of the newest earlier step that held it."""

    def is_in(self, blocks: str) -> bool:
        return self.text in blocks or json.dumps(self.text, ensure_ascii=False)[1:-1] in blocks


def needs_of(history: History) -> Iterator[tuple[Need, ...]]:
    """For each step, only what the real context held at the time, and the first request did not."""
    first_kept = {compaction.before_step: compaction.first_kept for compaction in history.compactions}
    request = history.first_request.text if history.first_request else ""
    holders: dict[str, int] = {}
    oldest = 0
    for index, step in enumerate(history.steps):
        oldest = first_kept.get(index, oldest)
        edits = [a for call in step.calls for a in accesses(call, history.session.cwd) if isinstance(a, Edit)]
        used = {name for call in step.calls for name in names_in(arguments_text(call))}
        used.update(*(_lines(edit.old) for edit in edits))
        yield tuple(Need(t, holders[t]) for t in sorted(used) if holders.get(t, -1) >= oldest and t not in request)
        for text in (whole[:_MAX_TEXT_CHARS] for whole in _texts(step)):
            holders.update(dict.fromkeys((*names_in(text), *_lines(_LINE_PREFIX.sub("", text))), index))
        for edit in edits:
            holders.update(dict.fromkeys(_lines(edit.new), index))


def _texts(step: Step) -> Iterator[str]:
    yield from (step.thinking, step.text, *(message.text for message in step.after))
    for call in step.calls:
        yield from (arguments_text(call), call.result.text if call.result else "")


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if len(line) >= _SHORTEST_LINE_CHARS]
