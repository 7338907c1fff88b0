"""The agent's picture of each file: the lines it has read or written, with its later edits applied."""

from dataclasses import dataclass, field

from msgspec import Struct

from compact.policies.auto.accesses import Access, Edit, Read, Write

UNSEEN = "\0"
_DISTINCTIVE_CHARS = 20


class Sighting(Struct, frozen=True, gc=False):
    """When the agent last had a line before it."""

    age_steps: int
    is_own: bool = False
    """It wrote the line, then or earlier."""


@dataclass
class Sheet:
    """Lines of one file. If `is_numbered`, line n is at index n - 1."""

    lines: list[str] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    is_numbered: bool = True

    def forget(self, lines: set[str]) -> None:
        if not lines.isdisjoint(self.lines):
            self.lines = [UNSEEN if line in lines else line for line in self.lines]

    def replace(self, edit: Edit, age_steps: int) -> bool:
        """Whether the old text was there."""
        text = "\n".join(self.lines)
        at = text.rfind(edit.old) if edit.old else -1
        is_found = at >= 0
        while at >= 0:
            start = text.count("\n", 0, at)
            end = start + edit.old.count("\n") + 1
            lines = "\n".join(self.lines[start:end]).replace(edit.old, edit.new).split("\n")
            self.lines[start:end] = lines
            self.sightings[start:end] = [Sighting(age_steps, is_own=True)] * len(lines)
            at = text.rfind(edit.old, 0, max(text.rfind("\n", 0, at), 0)) if edit.everywhere else -1
        return is_found


@dataclass
class File:
    sheets: list[Sheet] = field(default_factory=lambda: [Sheet()])
    """The first is numbered. The others hold text whose place is unknown, newest first."""
    age_steps: int = 0
    """Since the last access."""
    is_edited: bool = False

    def take(self, access: Access, age_steps: int) -> None:
        self.age_steps = age_steps
        self.is_edited |= not isinstance(access, Read)
        if isinstance(access, Read):
            self._read(access, age_steps)
        elif isinstance(access, Write):
            self.sheets = [_written(list(access.lines), age_steps, is_numbered=True)]
        else:
            self._edit(access, age_steps)

    def _read(self, read: Read, age_steps: int) -> None:
        sheet, start, end = self.sheets[0], read.first_line - 1, read.first_line - 1 + len(read.lines)
        own = {line for s in self.sheets for line, seen in zip(s.lines, s.sightings, strict=True) if seen.is_own}
        if any(old != new and old != UNSEEN for old, new in zip(sheet.lines[start:end], read.lines, strict=False)):
            # Something else changed the file, so what was seen outside this range has lost its line numbers.
            sheet.lines[start:end] = [UNSEEN] * len(sheet.lines[start:end])
            sheet.is_numbered = False
            self.sheets.insert(0, sheet := Sheet())
        as_read, as_own = Sighting(age_steps), Sighting(age_steps, is_own=True)
        missing = end - len(sheet.lines)
        sheet.lines += [UNSEEN] * missing
        sheet.sightings += [as_read] * missing
        sheet.lines[start:end] = read.lines
        sheet.sightings[start:end] = [
            as_own if line in own and _is_distinctive(line) else as_read for line in read.lines
        ]

    def _edit(self, edit: Edit, age_steps: int) -> None:
        if [sheet for sheet in self.sheets if sheet.replace(edit, age_steps)]:
            return
        lines = edit.new.split("\n")
        removed = set(filter(_is_distinctive, edit.old.split("\n"))).difference(lines)
        for sheet in self.sheets:
            sheet.forget(removed)
        self.sheets.insert(1, _written(lines, age_steps, is_numbered=False))


def _written(lines: list[str], age_steps: int, *, is_numbered: bool) -> Sheet:
    return Sheet(lines, [Sighting(age_steps, is_own=True)] * len(lines), is_numbered)


def _is_distinctive(line: str) -> bool:
    return len(line.strip()) >= _DISTINCTIVE_CHARS
