"""What cuts made the agent and the user do again, counted from a history.

Text is compared line by line, so it is known again whichever tool fetched it.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from compact.history.steps import History, Step, ToolCall
from compact.history.tokens import calibrate, step_tokens
from compact.history.tools import command_of, is_recall, kind_of, printed

CALLS_AFTER_A_CUT = 10

_LEAD = re.compile(r"^[ \t]*(?:(?:[^\s:]+[:-]|Line |L)?\d+[→\t:|-]|[\w./-]+\.\w{1,5}:(?!/))?[ \t]*[-+]?", re.MULTILINE)
"""What tools put before a line: its number, its file's name, the sign of a diff."""
_SHORTEST_LINE_CHARS = 20
_WORD = re.compile(r"[\u2e80-\u9fff]|\w+")
_FEWEST_WORDS = 6
_SAID_AGAIN_SHARE = 0.6
_WHOLE_STEP_SHARE = 0.5


class Signs(Struct, array_like=True):
    """Sums over some calls."""

    calls: int = 0
    repeated_tokens: int = 0
    """Of results that the session had held before, dropped or not."""
    refetched_tokens: int = 0
    """The part of that which a cut had dropped."""
    recalls: int = 0
    failed_edits: int = 0
    repeated_commands: int = 0
    """Run again with no edit in between."""
    restatements: int = 0
    """Messages in which the user said again what they had said."""

    def __add__(self, other: "Signs") -> "Signs":
        return Signs(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class Charge(Struct, frozen=True, array_like=True):
    """Text that a step fetched only because one of our cuts had dropped it."""

    at: float
    tokens: int
    is_whole_step: bool
    """The step did nothing else, so without the cut its call would not have been made."""
    call_ids: tuple[str, ...]


class Aftermath(Struct):
    cut_id: str
    """Empty for the assistant's own compaction."""
    at: float
    """Of the first call after it."""
    signs: Signs
    """Of the first ten calls."""
    charges: list[Charge] = []
    """Up to the next cut."""


class Harm(Struct):
    aftermaths: list[Aftermath] = []
    elsewhere: Signs = msgspec.field(default_factory=Signs)
    """Of the calls that follow no cut closely."""


class Break(Struct, frozen=True):
    """A place where the context was replaced."""

    before_step: int
    first_kept: int
    text: str
    cut_id: str = ""
    is_undo: bool = False


def harm_in(history: History, breaks: Sequence[Break]) -> Harm:
    """A step's charge depends only on the steps before it, so it never changes as the session goes on."""
    steps, harm, by_step = history.steps, Harm(), {each.before_step: each for each in breaks}
    memory, aftermath, habit, allowance = _Memory(history), None, Signs(), 0.0
    for index, step in enumerate(steps):
        if cut := by_step.get(index):
            memory.replace(cut, steps[cut.first_kept : index])
            aftermath, allowance = None if cut.is_undo else Aftermath(cut.cut_id, step.at, Signs()), 0
            harm.aftermaths += filter(None, [aftermath])
        signs, fetching, share = memory.take(step)
        if aftermath and aftermath.cut_id:
            # Agents read some text twice with no cut at all. That much is not charged to the cut.
            allowance += habit.repeated_tokens / (habit.calls or 1)
            allowance = max(allowance - signs.repeated_tokens * (not fetching), 0)
            if signs.refetched_tokens <= allowance:
                allowance -= signs.refetched_tokens
            elif not signs.recalls:
                is_whole = share >= _WHOLE_STEP_SHARE and len(fetching) == len(step.calls) and not _is_spoken_to(step)
                tokens = step_tokens(steps, index, memory.ratio) if is_whole else signs.refetched_tokens
                aftermath.charges.append(Charge(step.at, tokens, is_whole, fetching))
        if aftermath and aftermath.signs.calls < CALLS_AFTER_A_CUT:
            aftermath.signs += signs
        else:
            harm.elsewhere += signs
            habit += Signs(1) if fetching else signs
    return harm


class _Memory:
    """What the session has seen, and which of it the context has lost."""

    def __init__(self, history: History) -> None:
        self.ratio = calibrate(history.steps)
        self._seen: set[str] = set()
        self._held: set[str] = set()
        self._lost: set[str] = set()
        self._lost_by_us = False
        self._commands: set[str] = set()
        self._said = {pair for said in history.opening if said.origin == "user" for pair in _word_pairs(said.text)}

    def replace(self, cut: Break, tail: Sequence[Step]) -> None:
        if cut.is_undo:
            self._held, self._lost = self._held | self._lost, set()
            return
        held = set(_lines(cut.text.replace("\\n", "\n"))).union(*(lines for step in tail for lines in _lines_of(step)))
        earlier = self._lost if self._lost_by_us == bool(cut.cut_id) else set()
        self._lost, self._held, self._lost_by_us = (earlier | self._held) - held, held, bool(cut.cut_id)

    def take(self, step: Step) -> tuple[Signs, tuple[str, ...], float]:
        """Its signs, the calls that fetched lost text, and the share of its results' text that was not new."""
        signs, fetching, repeated, refetched, whole = Signs(calls=1), [], 0, 0, 0
        for call in step.calls:
            kind, command = kind_of(call), command_of(call)
            signs.recalls += is_recall(call)
            if kind in ("edit", "write"):
                # Its result echoes the file, and nobody asked for that.
                signs.failed_edits += bool(call.result and call.result.is_error)
                self._commands.clear()
                continue
            signs.repeated_commands += command in self._commands
            self._commands.update(filter(None, [command]))
            lines = _lines(call.result.text) if call.result else frozenset()
            again, lost = sum(map(len, lines & self._seen)), sum(map(len, lines & self._lost))
            repeated, refetched, whole = repeated + again, refetched + lost, whole + sum(map(len, lines))
            fetching += [call.id] * bool(lost)
        for lines in _lines_of(step):
            self._seen |= lines
            self._held |= lines
            self._lost -= lines
        for pairs in (_word_pairs(said.text) for said in step.after if said.origin == "user"):
            signs.restatements += len(pairs) >= _FEWEST_WORDS and len(pairs & self._said) >= _SAID_AGAIN_SHARE * len(
                pairs
            )
            self._said |= pairs
        signs.repeated_tokens, signs.refetched_tokens = round(repeated / self.ratio), round(refetched / self.ratio)
        return signs, tuple(fetching), repeated / (whole or 1)


def _is_spoken_to(step: Step) -> bool:
    return any(message.origin != "harness" for message in step.after)


def _lines_of(step: Step) -> Iterator[frozenset[str]]:
    for call in step.calls:
        yield from map(_lines, _texts_of(call))


def _texts_of(call: ToolCall) -> Iterator[str]:
    yield from (value for value in call.input.values() if isinstance(value, str) and "\n" in value)
    if call.result:
        yield call.result.text


@lru_cache(maxsize=64)
def _lines(text: str) -> frozenset[str]:
    lines = map(str.strip, _LEAD.sub("", printed(text)).split("\n"))
    return frozenset(line for line in lines if len(line) >= _SHORTEST_LINE_CHARS)


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(_WORD.findall(text.casefold())))
