"""The agent's picture of each file: the lines it has read or written, with its later edits applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from compact.history.accesses import Access, Edit, Read, Write

UNSEEN = "\0"
_DISTINCTIVE_CHARS = 20
_HIGHEST_NUMBERED_LINE = 30_000
_FROM_MEMORY_STEPS = 8


class LastSeen(Struct, frozen=True, gc=False):
    """When the agent last had a line before it."""

    age_steps: int
    is_own: bool = False
    """It wrote the line, then or earlier."""


@dataclass
class Sheet:
    """Lines of one file. If `is_numbered`, line n is at index n - 1."""

    lines: list[str] = field(default_factory=list)
    last_seen: list[LastSeen] = field(default_factory=list)
    is_numbered: bool = True

    def forget(self, lines: set[str]) -> None:
        if not lines.isdisjoint(self.lines):
            self.lines = [UNSEEN if line in lines else line for line in self.lines]

    def replace(self, edit: Edit, age_steps: int) -> LastSeen | None:
        """When the old text was last seen; None if it is not here."""
        parts = "\n".join(self.lines).split(edit.old, -1 if edit.everywhere else 1) if edit.old else []
        if len(parts) < 2:
            return None
        old_breaks, new_breaks = edit.old.count("\n"), edit.new.count("\n")
        seen, line = self.last_seen[parts[0].count("\n")], 0
        for before in parts[:-1]:
            line += before.count("\n")
            self.last_seen[line : line + old_breaks + 1] = [LastSeen(age_steps, is_own=True)] * (new_breaks + 1)
            line += new_breaks
        self.lines = edit.new.join(parts).split("\n")
        return seen


@dataclass
class File:
    sheets: list[Sheet] = field(default_factory=lambda: [Sheet()])
    """The first is numbered. The others hold text whose place is unknown, newest first."""
    age_steps: int = 0
    """Since the last access."""
    changes: int = 0
    changes_from_memory: int = 0
    """Of text that the agent had not looked at for a while."""

    def take(self, access: Access, age_steps: int) -> None:
        self.age_steps = age_steps
        self.changes += not isinstance(access, Read)
        if isinstance(access, Write):
            self.sheets = [_sheet(access.lines, LastSeen(age_steps, is_own=True), is_numbered=True)]
        elif isinstance(access, Edit):
            self._edit(access)
        elif access.first_line > _HIGHEST_NUMBERED_LINE:
            self.sheets.insert(1, _sheet(access.lines, LastSeen(age_steps)))
        else:
            self._read(access)

    def _read(self, read: Read) -> None:
        sheet, start, end = self.sheets[0], read.first_line - 1, read.first_line - 1 + len(read.lines)
        own = self._own_lines()
        if any(old != new and old != UNSEEN for old, new in zip(sheet.lines[start:end], read.lines, strict=False)):
            # Something else changed the file, so what was seen outside this range has lost its line numbers.
            sheet.lines[start:end] = [UNSEEN] * len(sheet.lines[start:end])
            sheet.is_numbered = False
            self.sheets.insert(0, sheet := Sheet())
        as_read, as_own = LastSeen(self.age_steps), LastSeen(self.age_steps, is_own=True)
        missing = end - len(sheet.lines)
        sheet.lines += [UNSEEN] * missing
        sheet.last_seen += [as_read] * missing
        sheet.lines[start:end] = read.lines
        sheet.last_seen[start:end] = [as_own if line in own else as_read for line in read.lines]

    def _own_lines(self) -> set[str]:
        pairs = (pair for sheet in self.sheets for pair in zip(sheet.lines, sheet.last_seen, strict=True))
        return {line for line, seen in pairs if seen.is_own and _is_distinctive(line)} if self.changes else set()

    def _edit(self, edit: Edit) -> None:
        if last_seen := [seen for sheet in self.sheets if (seen := sheet.replace(edit, self.age_steps))]:
            self.changes_from_memory += last_seen[0].age_steps - self.age_steps > _FROM_MEMORY_STEPS
            return
        lines = edit.new.split("\n")
        removed = set(filter(_is_distinctive, edit.old.split("\n"))).difference(lines)
        for sheet in self.sheets:
            sheet.forget(removed)
        self.sheets.insert(1, _sheet(lines, LastSeen(self.age_steps, is_own=True)))


def _sheet(lines: Sequence[str], when: LastSeen, *, is_numbered: bool = False) -> Sheet:
    return Sheet(list(lines), [when] * len(lines), is_numbered)


def _is_distinctive(line: str) -> bool:
    return len(line.strip()) >= _DISTINCTIVE_CHARS
