"""The agent's picture of each file: the lines it has read or written, with its later edits applied.

Each line has a heat, which is how likely it is to be edited soon.
"""

from dataclasses import dataclass, field

from compact.policies.auto.accesses import Access, Edit, Read, Write

UNSEEN = "\0"

EDIT_HEAT = 1.0
NEAR_EDIT_HEAT = 0.3
NEAR_EDIT_LINES = 12
READ_HEAT = 1.0
READ_FOCUS_LINES = 40
WRITE_HEAT = 0.6
_DISTINCTIVE_CHARS = 20


@dataclass
class Sheet:
    """Lines of one file. If `is_numbered`, line n is at index n - 1."""

    lines: list[str] = field(default_factory=list)
    heat: list[float] = field(default_factory=list)
    is_numbered: bool = True

    def forget(self, lines: set[str]) -> None:
        if not lines.isdisjoint(self.lines):
            self.lines = [UNSEEN if line in lines else line for line in self.lines]

    def warm(self, start: int, end: int, heat: float) -> None:
        span = slice(max(start, 0), end)
        self.heat[span] = [old + heat for old in self.heat[span]]

    def replace(self, edit: Edit, recency: float) -> bool:
        text = "\n".join(self.lines)
        at = text.rfind(edit.old) if edit.old else -1
        is_found = at >= 0
        while at >= 0:
            start = text.count("\n", 0, at)
            end = start + edit.old.count("\n") + 1
            lines = "\n".join(self.lines[start:end]).replace(edit.old, edit.new).split("\n")
            self.lines[start:end] = lines
            self.heat[start:end] = [max(self.heat[start:end]) / 2 + EDIT_HEAT * recency * _focus(len(lines))] * len(
                lines
            )
            self.warm(start - NEAR_EDIT_LINES, start + len(lines) + NEAR_EDIT_LINES, NEAR_EDIT_HEAT * recency)
            at = text.rfind(edit.old, 0, max(text.rfind("\n", 0, at), 0)) if edit.everywhere else -1
        return is_found


@dataclass
class File:
    sheets: list[Sheet] = field(default_factory=lambda: [Sheet()])
    """The first is numbered. The others hold text whose place is unknown, newest first."""
    edited: float = 0
    """The recency of its last change; 0 if the agent only read it."""
    touched: float = 0

    def take(self, access: Access, recency: float) -> None:
        """`recency` falls from 1 toward 0 with the age of the access."""
        self.touched = recency
        if isinstance(access, Read):
            self._read(access, recency)
            return
        self.edited = recency
        if isinstance(access, Write):
            heat = WRITE_HEAT * recency * _focus(len(access.lines))
            self.sheets = [Sheet(list(access.lines), [heat] * len(access.lines))]
        else:
            self._edit(access, recency)

    def _read(self, read: Read, recency: float) -> None:
        sheet, start, end = self.sheets[0], read.first_line - 1, read.first_line - 1 + len(read.lines)
        if any(old != new and old != UNSEEN for old, new in zip(sheet.lines[start:end], read.lines, strict=False)):
            # Something else changed the file, so what was seen outside this range has lost its line numbers.
            heat_of = dict(zip(sheet.lines, sheet.heat, strict=True))
            sheet.lines[start:end] = [UNSEEN] * len(sheet.lines[start:end])
            sheet.is_numbered = False
            sheet = Sheet([UNSEEN] * end, [0.0] * start + [heat_of.get(line, 0.0) for line in read.lines])
            self.sheets.insert(0, sheet)
        missing = end - len(sheet.lines)
        sheet.lines += [UNSEEN] * missing
        sheet.heat += [0.0] * missing
        sheet.lines[start:end] = read.lines
        sheet.warm(start, end, READ_HEAT * recency * _focus(len(read.lines)))

    def _edit(self, edit: Edit, recency: float) -> None:
        if [sheet for sheet in self.sheets if sheet.replace(edit, recency)]:
            return
        lines = edit.new.split("\n")
        removed = {line for line in edit.old.split("\n") if len(line.strip()) >= _DISTINCTIVE_CHARS}.difference(lines)
        for sheet in self.sheets:
            sheet.forget(removed)
        self.sheets.insert(1, Sheet(lines, [EDIT_HEAT * recency * _focus(len(lines))] * len(lines), is_numbered=False))


def _focus(line_count: int) -> float:
    """A line among a few that were singled out matters more than one among a thousand."""
    return float((READ_FOCUS_LINES / (READ_FOCUS_LINES + line_count)) ** 0.7)
