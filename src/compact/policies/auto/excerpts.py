"""Chooses the parts of files that are most likely to be edited next, and shows them as contiguous excerpts."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from msgspec import Struct

from compact.policies.auto.files import UNSEEN, File, Sheet
from compact.policies.auto.names import names_in
from compact.policies.auto.working_set import WorkingSet
from compact.policies.blocks import quoted

_MIN_WORTH = 0.08
_CHARS_OF_ANY_WORTH = 4_000
"""So little costs less than one re-read."""
_FEWEST_LINES, _MOST_LINES = 5, 16
_MAX_LINE_CHARS = 600
_USUAL_CHARS = 350
_WEIGHED_CHARS = 250_000
_LINES_BACK_TO_A_START = 8
_DEFINITION = re.compile(
    r"\s*(?:(?:export|default|pub(?:\(\w+\))?|async|public|private|protected|static|abstract|final) )*"
    r"(?:def[a-z]*|class|fu?nc?|function|impl|interface|struct|enum|trait|type|module|describe|it|test)\b[ (]"
)


class Paragraph(Struct, frozen=True, order=True):
    path: str
    sheet_index: int
    start: int
    end: int
    text: str


def chosen_paragraphs(work: WorkingSet, budget_chars: float) -> list[Paragraph]:
    """The likeliest that fit and that the tail does not show, in the order of their files' lines."""
    paragraphs = [
        Paragraph(path, index, start, end, text)
        for path, file in _recent_files(work)
        for index, sheet in enumerate(file.sheets)
        for start, end in _spans(sheet)
        if (text := "\n".join(sheet.lines[start:end])).strip()
    ]
    chars, chosen, shown = 0, [], {path: set(work.tail_lines) for path in work.files}
    for worth, paragraph in sorted(zip(_worths(work, paragraphs), paragraphs, strict=True), key=lambda pair: -pair[0]):
        lines = paragraph.text.split("\n")
        # Text that has lost its place may be an older state of lines that are shown already.
        is_placed = work.files[paragraph.path].sheets[paragraph.sheet_index].is_numbered
        new_chars = sum(len(line) for line in lines if line not in shown[paragraph.path])
        if new_chars <= (0 if is_placed else len(paragraph.text) / 3):
            continue
        chars += len(paragraph.text) + 2 * len(lines)
        if chars > (budget_chars if worth >= _MIN_WORTH else min(budget_chars, _CHARS_OF_ANY_WORTH)):
            break
        chosen.append(paragraph)
        shown[paragraph.path].update(lines)
    return sorted(chosen)


def excerpts(file: File, paragraphs: Sequence[Paragraph]) -> Iterator[str]:
    """Neighbouring paragraphs of one file, joined under their line numbers.

    Each run starts at the definition that it is in. If that is far above, the line that opens it stands for the gap.
    """
    for index, group in groupby(paragraphs, key=lambda p: p.sheet_index):
        sheet, spans = file.sheets[index], list[tuple[int, int]]()
        for paragraph in group:
            opening = _definition_of(sheet, paragraph.start)
            is_near = paragraph.start - opening <= _LINES_BACK_TO_A_START
            wanted = [] if is_near else [(opening, opening + 1)]
            for start, end in (*wanted, (opening if is_near else paragraph.start, paragraph.end)):
                if not spans or start > spans[-1][1]:
                    spans.append((start, end))
                elif end > spans[-1][1]:
                    spans[-1] = (spans[-1][0], end)
        for start, end in spans:
            filled = [number for number in range(start, end) if sheet.lines[number].strip()]
            lines = sheet.lines[filled[0] : filled[-1] + 1]
            place = f"lines {filled[0] + 1}–{filled[-1] + 1}" if len(lines) > 1 else f"line {filled[0] + 1}"
            place = place if sheet.is_numbered else "unnumbered lines"
            if any(map(str.isalpha, "".join(lines))):
                yield f"{place}:\n" + quoted("\n".join(lines))


def _definition_of(sheet: Sheet, start: int) -> int:
    """The line that opens the definition around the one at `start`, as far as indentation shows and the agent saw."""
    depth = sys.maxsize
    for index in range(next(i for i in range(start, len(sheet.lines)) if sheet.lines[i].strip()), -1, -1):
        line = sheet.lines[index]
        if line == UNSEEN or len(line) > _MAX_LINE_CHARS:
            break
        # A closing bracket belongs to the lines above it.
        indent = len(line) - len(line.lstrip()) + (line.lstrip()[:1] in (")", "]", "}"))
        if line.strip() and indent < depth:
            depth = indent
            if not indent or _DEFINITION.match(line):
                return min(index, start)
    return start


def _recent_files(work: WorkingSet) -> Iterator[tuple[str, File]]:
    """Older ones hardly ever win a place, and weighing them would take most of the time."""
    chars = 0
    for path, file in sorted(work.files.items(), key=lambda item: item[1].age_steps):
        yield path, file
        chars += sum(sum(map(len, sheet.lines)) for sheet in file.sheets)
        if chars > _WEIGHED_CHARS:
            return


def _worths(work: WorkingSet, paragraphs: Sequence[Paragraph]) -> Iterator[float]:
    """In proportion to the chance, per character, that each is edited soon without being read again.

    The exponents are rounded from a regression on recorded sessions of three assistants.
    """
    names = [names_in(paragraph.text) for paragraph in paragraphs]
    spread = Counter(chain.from_iterable(names))
    talk_of = {name: work.intent.get(name, 0) / count for name, count in spread.items()}
    appetite = ((0.5 + work.edit_pace) * work.share_from_memory) ** 0.8
    for paragraph, found in zip(paragraphs, names, strict=True):
        file = work.files[paragraph.path]
        last_seen = set(file.sheets[paragraph.sheet_index].last_seen[paragraph.start : paragraph.end])
        talk = sum(map(talk_of.__getitem__, found))
        # Once the agent has edited a file, it comes back to what it wrote rather than to the rest.
        role = 2 if any(when.is_own for when in last_seen) else 0.6 if file.changes else 1
        yield (
            appetite
            * role
            * (5 + min(when.age_steps for when in last_seen)) ** -0.25
            * (5 + file.age_steps) ** -0.5
            * (0.03 + talk) ** 0.4
            * (len(paragraph.text) / _USUAL_CHARS) ** -0.25
        )


def _spans(sheet: Sheet) -> Iterator[tuple[int, int]]:
    """Runs of known lines, parted at blank lines where they can be."""
    start = 0
    for index, line in enumerate([*sheet.lines, UNSEEN]):
        if line == UNSEEN or len(line) > _MAX_LINE_CHARS:
            if index > start:
                yield start, index
            start = index + 1
        elif index + 1 - start >= (_MOST_LINES if line else _FEWEST_LINES):
            yield start, index + 1
            start = index + 1
