"""One session while it is read for findings."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from compact.history.steps import History, Message, ToolCall
from compact.history.tools import command_of, kind_of, paths_of
from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.findings import Evidence, Source, iso_date
from compact.wiki.markup import safe
from compact.wiki.words import fold

OPENING = -1
"""The index that stands for what came before the first step."""
_MAX_TEXT_CHARS = 60_000
_HOME = re.compile(r"(?<![\w.])/(?:Users|home)/[^/\s]+(?=/)")
_ARGUMENTS = r"""(?:'[^']*'|"[^"]*"|[^;&|'"])*?"""
_SHELL_EDIT = re.compile(
    rf"\b(?:(?:sed|perl) -\w*i\S* {_ARGUMENTS} |(?:cat|echo|printf)\b{_ARGUMENTS}(?<!2)>>? ?"
    r"""|tee (?:-a )?|touch |(?:chmod|cp|mv) \S+ )['"]?(?!/dev/)([\w./-]+)['"]?(?= *(?:$|[;&|<\n]))"""
)
_PATCH = "*** Begin Patch"
_NEXT_FILE = re.compile(r"(?m)^(?=\*{3} \w+ File: )")
_REMOVAL = re.compile(r"\b(?:rm|mv) [^;&|\n]+")
_COMPLAINT = cue(r"""
    still | again | same (?:error|issue|problem) | (?:doesn't|does not|didn't|did not|not) (?:work|help|fix)\w*
    ^no | ^nope | wrong | revert | undo | broke\w* | 还是 | 仍然 | 不对 | 不行
""")


class Change(Struct, frozen=True):
    """A tool call that wrote to files."""

    index: int
    place: int
    """In `Reading.calls`."""
    paths: tuple[str, ...]
    removed: str
    added: str
    """Lines that came and went, where the call shows them."""
    written: str
    """The added lines among those that stayed, so that a paragraph or a comment is whole."""


class Turn(Struct, frozen=True):
    """The steps from a request to its answer."""

    first: int
    answer: int
    changes: list[Change]


class Dialogue:
    def __init__(self, history: History) -> None:
        self.history, self.steps = history, history.steps
        self._passages: dict[int, list[prose.Passage]] = {}
        cwd = history.session.cwd.rstrip("/")
        self._project = re.compile(rf"(?<![\w.]){re.escape(cwd)}(/|(?![\w.-]))") if cwd else None

    def text(self, original: str) -> str:
        """Redacted, and with paths that mean the same on another machine."""
        text = safe(original[:_MAX_TEXT_CHARS].replace("\r\n", "\n"))
        if self._project:
            text = self._project.sub(lambda found: "" if found[1] else ".", text)
        return _HOME.sub("~", text)

    def passages(self, index: int) -> list[prose.Passage]:
        """Of what the agent said in that step."""
        if index not in self._passages:
            self._passages[index] = prose.passages(self.text(self.steps[index].text))
        return self._passages[index]

    def quote(self, index: int, statement: str) -> str:
        """The sentence of that step with which a statement opens, as the agent said it."""
        opening = set(prose.sentences(statement)[0].lower().split())
        said = (sentence for passage in self.passages(index) for sentence in prose.sentences(passage.text))
        return max(said, key=lambda sentence: len(opening & set(sentence.lower().split())))

    def source(self, index: int, evidence: Evidence, quote: str, at: float = 0) -> Source:
        session = self.history.session
        step = self.steps[index] if 0 <= index < len(self.steps) else None
        first_call_at = self.steps[0].at if self.steps else 0
        return Source(
            evidence=evidence,
            date=iso_date(at or (step.at if step else first_call_at) or session.active_at),
            assistant=session.assistant,
            session=session.id,
            step=index + 1,
            step_id=step.id if step else "",
            branch=session.branch,
            quote=quote,
        )

    @cached_property
    def calls(self) -> list[tuple[int, ToolCall]]:
        """Each with the index of its step."""
        return [(index, call) for index, step in enumerate(self.steps) for call in step.calls]

    @cached_property
    def changes(self) -> list[Change]:
        return [
            Change(index, place, paths, *_difference(part))
            for place, (index, call) in enumerate(self.calls)
            for part in _file_by_file(call)
            if (paths := self._written_by(part))
        ]

    def _written_by(self, call: ToolCall) -> tuple[str, ...]:
        if kind_of(call) in ("edit", "write"):
            paths = paths_of(call) if not (call.result and call.result.is_error) else ()
        else:
            paths = tuple(_SHELL_EDIT.findall(re.sub(r"(?s)(<<[^\n]*)\n.*", r"\1", command_of(call)[:1_000])))
        return tuple(path for path in map(self.text, paths) if not path.startswith(("/tmp/", "~/.claude/plans/")))

    @cached_property
    def answers(self) -> list[int]:
        """The steps that end a turn."""
        return [index for index, step in enumerate(self.steps) if not step.calls and step.text]

    @cached_property
    def turns(self) -> list[Turn]:
        return [
            Turn(before + 1, answer, [change for change in self.changes if before < change.index <= answer])
            for before, answer in pairwise([-1, *self.answers])
        ]

    def is_disputed(self, answer: int) -> bool:
        replies = (message.text for message in self.steps[answer].after if message.origin == "user")
        return any(_COMPLAINT.search(fold(reply[:120])) for reply in replies)

    def has_overtaken(self, index: int, names: set[str]) -> bool:
        """Whether the session went on to edit, move or delete what was named in that step."""
        later = [change for change in self.changes if change.index > index]
        removals = (_REMOVAL.findall(command_of(call)[:1_000]) for step, call in self.calls if step > index)
        return touch(later, names) or any(
            name in gone for found in removals for gone in found for name in _telling(names)
        )

    def user_messages(self) -> Iterator[tuple[int, Message]]:
        """What a person typed, with the index of the step that it follows."""
        if not self.history.session.parent_id:
            for index, messages in enumerate([self.history.opening, *(step.after for step in self.steps)], OPENING):
                yield from ((index, message) for message in messages if message.origin == "user")


def touch(changes: list[Change], names: set[str]) -> bool:
    return any(name in f"{change.paths} {change.removed}" for change in changes for name in _telling(names))


def _telling(names: set[str]) -> list[str]:
    return [bare for name in names if len(bare := name.partition("(")[0]) > 5]


def _file_by_file(call: ToolCall) -> list[ToolCall]:
    """One patch of Codex or OpenCode often changes many files."""
    for key, value in call.input.items():
        if kind_of(call) == "edit" and isinstance(value, str) and value.startswith(_PATCH):
            return [replace(call, input={key: f"{_PATCH}\n{part}"}) for part in _NEXT_FILE.split(value)[1:]]
    return [call]


def _difference(call: ToolCall) -> tuple[str, str, str]:
    texts = {key: value[:_MAX_TEXT_CHARS] for key, value in call.input.items() if isinstance(value, str)}
    old, new = (next((v for k, v in texts.items() if k.startswith(side)), "") for side in ("old", ("new", "content")))
    if patch := next((text for text in texts.values() if _PATCH in text and not new), ""):
        old, new = ("\n".join(re.findall(rf"(?m)^[{sign}](.*)", patch)) for sign in ("- ", "+ "))
    return _lines_not_in(old, new), _lines_not_in(new, old), new


def _lines_not_in(text: str, other: str) -> str:
    known = set(filter(None, other.splitlines()))
    return "\n".join(line for line in text.splitlines() if line not in known)
