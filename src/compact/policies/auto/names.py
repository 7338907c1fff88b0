"""The paths and symbols that the agent has seen, where it saw them, and how likely it is to use each again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from compact.history.steps import Step, ToolCall
from compact.history.tools import command_of, kind_of

USED_WEIGHT = 1.0
WRITTEN_WEIGHT = 0.7
SAID_WEIGHT = 0.7
READ_WEIGHT = 0.4
OUTPUT_WEIGHT = 0.3
NOTICE_WEIGHT = 0.3
CROWD = 40

_MAX_NAME_CHARS = 160
_MAX_SCANNED_CHARS = 60_000
_WORD = re.compile(r"(?:[~.]{0,2}/|\.(?<![\w)\]].))?[A-Za-z_][\w./-]{5,}", re.ASCII)
_COMPOUND = re.compile(r"[_./]|[a-z][A-Z]")
_OPAQUE = re.compile(r"[0-9a-f]{20}|(?:[A-Za-z]+\d+){6}")
_PROGRAM = re.compile(r"(?:^|&&|[;\n])\s*(?!cd |echo |export |\w+=)(?:\S*/)?([\w.-]+(?: (?:[a-z]{2,12})(?= |$))?)")


@dataclass(frozen=True)
class Source:
    """Where names were seen: a file's path, or else a few words."""

    label: str
    is_file: bool = False


@dataclass
class Names:
    weights: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    sources: dict[str, Source] = field(default_factory=dict)

    def take(self, source: Source, text: str, weight: float) -> None:
        names = names_in(text)
        # Each name in a long listing is less likely to matter than each in a short one.
        weight *= (CROWD / (CROWD + len(names))) ** 0.7
        for name in names:
            self.weights[name] += weight
            if source.is_file or name not in self.sources:
                self.sources[name] = source


@lru_cache(maxsize=2048)
def names_in(text: str) -> tuple[str, ...]:
    """Compound words: a model can guess a plain one, but not `parse_args`, `RefScope` or `src/app.py`."""
    words = dict.fromkeys(word.rstrip(".") for word in _WORD.findall(text, 0, _MAX_SCANNED_CHARS))
    return tuple(w for w in words if 6 < len(w) <= _MAX_NAME_CHARS and _COMPOUND.search(w) and not _OPAQUE.search(w))


def spoken_texts(step: Step) -> Iterator[tuple[Source, str, float]]:
    """The texts of a step outside its tool calls, each with its source and weight."""
    yield Source("the assistant's notes"), step.thinking, SAID_WEIGHT
    yield Source("the assistant's notes"), step.text, SAID_WEIGHT
    yield from ((Source("notices and pasted text"), message.text, NOTICE_WEIGHT) for message in step.after)


def call_texts(call: ToolCall, path: str) -> Iterator[tuple[Source, str, float]]:
    """`path` is the file that the call read or changed, if it did."""
    kind, output = kind_of(call), call.result.text if call.result else ""
    arguments = "\n".join(_strings(call.input))
    if path and kind in ("edit", "write"):
        yield Source(path, is_file=True), arguments, WRITTEN_WEIGHT
        return
    yield Source("commands" if kind == "shell" else f"{call.name} calls"), arguments, USED_WEIGHT
    if path:
        yield Source(path, is_file=True), output, READ_WEIGHT
    else:
        program = _PROGRAM.search(command_of(call)[:500])
        yield Source(f"the output of {program[1] if program else call.name}"), output, OUTPUT_WEIGHT


def _strings(arguments: dict[str, Any]) -> Iterator[str]:
    pending: list[Any] = [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
