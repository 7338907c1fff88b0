"""One session while it is read for findings."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from compact.history.steps import Attached, History, Message, ToolCall
from compact.history.tools import command_of, kind_of, paths_of
from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.runs import Run, runs_of
from compact.wiki.findings import Evidence, Source, iso_date
from compact.wiki.markup import safe
from compact.wiki.words import fold

OPENING = -1
"""The index that stands for what came before the first step."""
_MAX_TEXT_CHARS = 60_000
_MAX_SETTINGS_CHARS = 4_000
_HOLDS_SECRETS = re.compile(
    r"(?<!v)env\b|secret|credential|passw|\.\w+rc\b|\.(?:ini|conf|properties|ya?ml)\b|settings\."
)
_HOME = re.compile(r"/(?<![\w.]/)(?:Users|home)/[^/\s]+(?=/)")
_ARGUMENTS = r"""(?:'[^']*'|"[^"]*"|[^;&|'"])*?"""
_SHELL_EDIT = re.compile(
    rf"\b(?:(?:sed|perl) -\w*i\S* {_ARGUMENTS} |(?:cat|echo|printf)\b{_ARGUMENTS}(?<!2)>>? ?"
    r"""|tee (?:-a )?|touch |(?:chmod|cp|mv) \S+ )['"]?(?!/dev/)([\w./-]+)['"]?(?= *(?:$|[;&|<\n]))"""
)
_MAY_EDIT = re.compile(r" -\w*i|[^2]>|tee |touch |chmod |cp |mv ")
_PATCH = "*** Begin Patch"
_NEXT_FILE = re.compile(r"(?m)^(?=\*{3} \w+ File: )")
_REMOVAL = re.compile(r"\b(?:rm|mv) [^;&|\n]+")
_DEFINITION = re.compile(
    r"(?m)^[ \t]*(?:(?:export|pub|async|default) )*"
    r"(?:def|defp|class|func(?: \([^)]*\))?|function|fn|interface|type|struct) (\w{4,})"
)
_STOPPED = re.compile(r"(?i)interrupted by user|doesn't want to proceed|turn_aborted|was aborted")
_COMPLAINT = cue(r"""
    still | again | same (?:error|issue|problem) | (?:doesn't|does not|didn't|did not|not) (?:work|help|fix)\w*
    ^no | ^nope | wrong | revert | undo | broke\w* | 还是 | 仍然 | 不对 | 不行
""")


class FileChange(Struct, frozen=True):
    """A tool call that wrote to files."""

    index: int
    place: int
    """In `Dialogue.calls`."""
    paths: tuple[str, ...]
    removed: str
    added: str
    """Lines that came and went, where the call shows them."""
    defined: frozenset[str]
    undefined: frozenset[str]
    """The functions and types that it wrote, and those whose first line it took out."""


class Turn(Struct, frozen=True):
    """The steps from a request to its answer."""

    first: int
    answer: int
    changes: list[FileChange]


class Dialogue:
    def __init__(self, history: History) -> None:
        self.history, self.steps = history, history.steps
        self._passages: dict[int, list[prose.Passage]] = {}
        self._texts: dict[str, str] = {}
        self.secrets: set[str] = set()
        """Those that `text` has met."""
        cwd = history.session.cwd.rstrip("/")
        self._project = re.compile(rf"{re.escape(cwd)}(?<![\w.]{re.escape(cwd)})(/|(?![\w.-]))") if cwd else None

    def text(self, original: str) -> str:
        """Redacted, and with paths that mean the same on another machine."""
        if original not in self._texts:
            self._texts[original] = self._cleaned(original)
        return self._texts[original]

    def _cleaned(self, original: str) -> str:
        text = safe(original[:_MAX_TEXT_CHARS].replace("\r\n", "\n"), self.secrets)
        if "/" not in text:
            return text
        if self._project:
            text = self._project.sub(lambda found: "" if found[1] else ".", text)
        return _HOME.sub("~", text)

    def note_secrets_of_tools(self) -> None:
        """A settings file or the environment gives a secret its name, which the agent may then leave out."""
        for _, call in self.calls:
            if _HOLDS_SECRETS.search(command_of(call)[:200] or " ".join(paths_of(call))):
                for text in (*call.input.values(), call.result.text if call.result else ""):
                    safe(str(text)[:_MAX_SETTINGS_CHARS], self.secrets)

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

    def date(self, index: int, at: float = 0) -> str:
        step_at = self.steps[max(index, 0)].at if max(index, 0) < len(self.steps) else 0
        return iso_date(at or step_at or self.history.session.active_at)

    def source(self, index: int, evidence: Evidence, quote: str, at: float = 0) -> Source:
        session = self.history.session
        step = self.steps[index] if 0 <= index < len(self.steps) else None
        return Source(
            evidence=evidence,
            date=self.date(index, at),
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
    def changes(self) -> list[FileChange]:
        return [
            FileChange(index, place, paths, *_difference(part))
            for place, (index, call) in enumerate(self.calls)
            for part in _file_by_file(call)
            if (paths := self._written_by(part))
        ]

    @cached_property
    def runs(self) -> list[Run]:
        return runs_of(self.calls, self.text)

    @cached_property
    def defined_in(self) -> dict[str, set[tuple[str, ...]]]:
        """The files in which the session added each definition."""
        files = defaultdict(set)
        for change in self.changes:
            for name in change.defined - change.undefined:
                files[name].add(change.paths)
        return files

    @cached_property
    def changed_files(self) -> list[str]:
        """Those in the project, the most often changed first."""
        counts = Counter(path for change in self.changes for path in change.paths if path[0] not in "/~")
        return [path for path, _ in counts.most_common()]

    def changes_in(self, after: int, last: int) -> list[FileChange]:
        """By the indexes of their steps."""
        start, end = (bisect_right(self.changes, index, key=lambda change: change.index) for index in (after, last))
        return self.changes[start:end]

    def _written_by(self, call: ToolCall) -> tuple[str, ...]:
        if kind_of(call) in ("edit", "write"):
            paths = paths_of(call) if not (call.result and call.result.is_error) else ()
        else:
            command = re.sub(r"(?s)(<<[^\n]*)\n.*", r"\1", command_of(call)[:1_000])
            paths = tuple(_SHELL_EDIT.findall(command)) if _MAY_EDIT.search(command) else ()
        return tuple(path for path in map(self.text, paths) if path and not prose.is_scratch(path))

    @cached_property
    def answers(self) -> list[int]:
        """The steps that end a turn."""
        return [index for index, step in enumerate(self.steps) if not step.calls and step.text]

    @cached_property
    def turns(self) -> list[Turn]:
        return [
            Turn(before + 1, answer, self.changes_in(before, answer))
            for before, answer in pairwise([-1, *self.answers])
        ]

    def is_disputed(self, answer: int) -> bool:
        replies = (message.text for message in self.steps[answer].after if message.origin == "user")
        return any(_COMPLAINT.search(fold(reply[:120])) for reply in replies)

    def was_stopped(self, index: int) -> bool:
        """Whether the user interrupted that step, or refused its call."""
        step = self.steps[index] if index != OPENING else None
        texts = [*(m.text for m in step.after), *(c.result.text for c in step.calls if c.result)] if step else []
        return any(_STOPPED.search(text[:200]) for text in texts)

    def has_overtaken(self, index: int, names: set[str]) -> bool:
        """Whether the session went on to edit, move or delete what was named in that step."""
        words = ([word for word in re.findall(r"[\w.]+", name) if len(word) > 5] for name in _telling(names))
        return any(some and all(self._last_touched.get(word, -1) > index for word in some) for some in words)

    @cached_property
    def _last_touched(self) -> dict[str, int]:
        texts = [(change.index, f"{change.paths} {change.removed}") for change in self.changes]
        texts += [(index, gone) for index, call in self.calls for gone in _REMOVAL.findall(command_of(call)[:1_000])]
        last: dict[str, int] = {}
        for index, text in sorted(texts):
            last |= dict.fromkeys((*re.findall(r"[\w.]{6,}", text), *re.findall(r"\w{6,}", text)), index)
        return last

    def user_messages(self) -> Iterator[tuple[int, Message]]:
        """What a person typed, with the index of the step that it follows."""
        if not self.history.session.parent_id:
            for index, messages in enumerate([self.history.opening, *(step.after for step in self.steps)], OPENING):
                yield from ((index, one) for one in messages if one.origin == "user" and not isinstance(one, Attached))


def touch(changes: list[FileChange], names: set[str]) -> bool:
    return any(name in f"{change.paths} {change.removed}" for change in changes for name in _telling(names))


def _telling(names: set[str]) -> list[str]:
    return [bare for name in names if len(bare := name.partition("(")[0]) > 5]


def _file_by_file(call: ToolCall) -> list[ToolCall]:
    """One patch of Codex or OpenCode often changes many files."""
    for key, value in call.input.items():
        if kind_of(call) == "edit" and isinstance(value, str) and value.startswith(_PATCH):
            return [replace(call, input={key: f"{_PATCH}\n{part}"}) for part in _NEXT_FILE.split(value)[1:]]
    return [call]


def _difference(call: ToolCall) -> tuple[str, str, frozenset[str], frozenset[str]]:
    texts = {key: value[:_MAX_TEXT_CHARS] for key, value in call.input.items() if isinstance(value, str)}
    old, new = (next((v for k, v in texts.items() if k.startswith(side)), "") for side in ("old", ("new", "content")))
    if patch := next((text for text in texts.values() if _PATCH in text and not new), ""):
        old, new = ("\n".join(re.findall(rf"(?m)^[{sign}](.*)", patch)) for sign in ("- ", "+ "))
    removed = _lines_not_in(old, new)
    defined, undefined = (frozenset(_DEFINITION.findall(text)) for text in (new, old))
    return removed, _lines_not_in(new, old), defined, undefined


def _lines_not_in(text: str, other: str) -> str:
    known = set(filter(None, other.splitlines()))
    return "\n".join(line for line in text.splitlines() if line not in known)
