"""What a summariser is given to read: one JSON object a line, so that no text can pose as another speaker's."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from compact.history.refs import input_text
from compact.history.steps import History, Step
from compact.history.tools import Kind, command_of, kind_of, paths_of

Role = Literal["earlier_summary", "user", "agent", "harness", "assistant", "call", "result", "error"]

_SHORTEST_CHARS = 200
_LONGEST_CHARS = 1_000_000


class SourceLine(msgspec.Struct, frozen=True, omit_defaults=True):
    role: Role
    text: str
    step: int = 0
    """Counted from 1, as `compact recall` does."""
    tool: str = ""
    kind: Kind = "other"
    paths: tuple[str, ...] = ()


def source_text(history: History, first: int, end: int, earlier: Sequence[str], max_chars: int) -> str:
    """The first request, earlier summaries, and the steps from `first` up to `end`.

    To fit `max_chars` the longest texts lose their middle. If that is not enough, the oldest steps are left out.
    """
    head = [SourceLine("earlier_summary", summary) for summary in earlier if summary]
    if request := history.first_request:
        head.insert(0, SourceLine(request.origin, request.text))
    entries = [
        entry for index in range(first, end) for entry in _entries(history.steps[index], history.number_of(index))
    ]
    head_lines = _fitted(head, max_chars // 2)
    return "\n".join(head_lines + _fitted(entries, max_chars - _size(head_lines)))


def entries_in(source: str) -> Iterator[SourceLine]:
    """A line that is no entry counts as the assistant's prose."""
    for line in filter(str.strip, source.split("\n")):
        try:
            yield msgspec.json.decode(line.encode(errors="replace"), type=SourceLine)
        except msgspec.DecodeError:
            yield SourceLine("assistant", line)


def without_middle(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    half = max(max_chars // 2 - 2, 1)
    return f"{text[:half]} … {text[-half:]}"


def _entries(step: Step, number: int) -> Iterator[SourceLine]:
    if step.text:
        yield SourceLine("assistant", step.text, number)
    for call in step.calls:
        yield SourceLine("call", command_of(call) or input_text(call), number, call.name, kind_of(call), paths_of(call))
        if call.result:
            yield SourceLine("error" if call.result.is_error else "result", call.result.text, number)
    for message in step.after:
        yield SourceLine(message.origin, message.text, number)


def _fitted(entries: Sequence[SourceLine], max_chars: int) -> list[str]:
    limit = min(max((len(entry.text) for entry in entries), default=0), max_chars, _LONGEST_CHARS)
    lines = [_line(entry, limit) for entry in entries]
    while _size(lines) > max_chars and limit > _SHORTEST_CHARS:
        limit = max(limit * 2 // 3, _SHORTEST_CHARS)
        lines = [_line(e, limit) if len(e.text) > limit else line for e, line in zip(entries, lines, strict=True)]
    excess, start = _size(lines) - max_chars, 0
    while excess > 0 and start < len(lines):
        excess, start = excess - len(lines[start]) - 1, start + 1
    return lines[start:]


def _line(entry: SourceLine, max_chars: int) -> str:
    fields = msgspec.to_builtins(msgspec.structs.replace(entry, text=without_middle(entry.text, max_chars)))
    # Half an emoji cannot be sent as UTF-8.
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()


def _size(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)
