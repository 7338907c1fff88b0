"""One session while it is read for findings."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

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


class Reading:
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
            Change(index, place, paths, *_difference(call))
            for place, (index, call) in enumerate(self.calls)
            if (paths := self._written_by(call))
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


def _difference(call: ToolCall) -> tuple[str, str, str]:
    texts = {key: value[:_MAX_TEXT_CHARS] for key, value in call.input.items() if isinstance(value, str)}
    old, new = (next((v for k, v in texts.items() if k.startswith(side)), "") for side in ("old", ("new", "content")))
    if patch := next((text for text in texts.values() if "*** Begin Patch" in text and not new), ""):
        old, new = ("\n".join(re.findall(rf"(?m)^[{sign}](.*)", patch)) for sign in ("- ", "+ "))
    return _lines_not_in(old, new), _lines_not_in(new, old), new


def _lines_not_in(text: str, other: str) -> str:
    known = set(filter(None, other.splitlines()))
    return "\n".join(line for line in text.splitlines() if line not in known)
