"""Where the work stands: the last calls, the open error, and the commands with which the agent checks its work."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from compact.history.steps import History
from compact.history.tools import command_of, kind_of, paths_of
from compact.policies.blocks import Passage, inline, joined, labelled
from compact.policies.outline import OutlineChars, outline, signature
from compact.policies.quotes import Quote
from compact.policies.records import newest_that_fit

_LIMITS = OutlineChars(thinking=0, text=None, signature=150, result=100, shows_confirmations=False)
_ERROR_CHARS = 1_500
_OPEN_ERROR_STEPS = 12
_MOST_COMMANDS = 8
_COMMAND_CHARS = 120
_SHELL_WORDS = (
    "cd ls cat head tail sed awk grep rg find fd wc nl echo printf sleep pwd test mkdir rm cp mv git gh export source "
    "for do done if then else fi set true which diff sort"
)
"""These look around or glue, and say nothing about how this project is built and checked."""
_SIMPLE_COMMAND = re.compile(r"""(?:^|&& |; )([\w./](?:'[^']*'|"[^"]*"|[^|;&<>'"])*?)(?= ?(?:\d?>|[|;&]|$))""")


def last_calls(history: History, first: int, end: int, max_chars: float) -> Passage:
    """In outline. What the assistant said in those steps is shown elsewhere."""
    steps = history.steps

    def in_outline(index: int) -> Passage:
        calls = tuple(call for call in steps[index].calls if kind_of(call) not in ("poll", "plan"))
        step = replace(steps[index], text="", calls=calls, after=())
        return outline(step, history.number_of(index), _LIMITS) if calls else Passage("")

    calls = joined(passage for _, passage in newest_that_fit(range(first, end), in_outline, max_chars))
    return joined([Passage("# The last calls"), calls]) if calls.text else calls


def open_error(history: History, first_kept: int) -> Passage:
    """The newest recent failure of something that has not been tried again since."""
    steps, tried_later = history.steps, set()
    for index in reversed(range(max(len(steps) - _OPEN_ERROR_STEPS, 0), len(steps))):
        for call in reversed(steps[index].calls):
            subject = command_of(call) or paths_of(call) or call.name
            if call.result and call.result.is_error and subject not in tried_later and index < first_kept:
                where = f"step {history.number_of(index)} ({signature(call, 150)})"
                quote = Quote(
                    index, f"The newest failure not tried again, in {where}", call.result.text, steps[index].id
                )
                return quote.shown(_ERROR_CHARS)
            tried_later.add(subject)
    return Passage("")


def usual_commands(history: History, first: int, end: int) -> Passage:
    calls = (call for step in history.steps[first:end] for call in step.calls)
    counts = Counter(command for call in calls for command in _simple_commands(command_of(call)))
    lines = (f"{command}  ({count} times)" for command, count in counts.most_common(_MOST_COMMANDS) if count > 1)
    return labelled("Commands that the assistant ran most", "\n".join(lines))


@lru_cache(maxsize=4096)
def _simple_commands(script: str) -> tuple[str, ...]:
    found: Iterator[str] = map(str.strip, _SIMPLE_COMMAND.findall(script[:1_000].partition("\n")[0]))
    wanted = (command for command in found if command.partition(" ")[0] not in _SHELL_WORDS.split())
    return tuple(inline(command) for command in wanted if len(command) <= _COMMAND_CHARS)
