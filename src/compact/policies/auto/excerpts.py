"""Chooses the parts of files that are most likely to be edited next, and shows them as contiguous excerpts."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from msgspec import Struct

from compact.policies.auto.files import UNSEEN, File, Sheet
from compact.policies.auto.names import names_in
from compact.policies.blocks import quoted

MIN_LINES = 5
MAX_LINES = 16
EDITED_BONUS = 3.0
MENTION_BONUS = 1.0
MIN_HEAT = 0.02
_MAX_LINE_CHARS = 600


class Paragraph(Struct, frozen=True):
    path: str
    sheet_index: int
    start: int
    end: int
    text: str
    worth: float


def choose(
    files: Mapping[str, File], mentions: Mapping[str, float], budget_chars: float, in_tail: set[str]
) -> list[Paragraph]:
    """The hottest paragraphs that fit, in the order of their files' lines."""
    candidates = [p for path, file in files.items() for p in _paragraphs(path, file, mentions)]
    chosen: list[Paragraph] = []
    shown: dict[str, set[str]] = {}
    for paragraph in sorted(candidates, key=lambda p: -p.worth):
        lines, seen = paragraph.text.split("\n"), shown.setdefault(paragraph.path, set())
        chars = len(paragraph.text) + 2 * len(lines)
        if chars > budget_chars:
            break
        if not all(line in seen or line in in_tail for line in lines):
            chosen.append(paragraph)
            seen.update(lines)
            budget_chars -= chars
    return sorted(chosen, key=lambda p: (p.path, p.sheet_index, p.start))


def excerpts(file: File, paragraphs: list[Paragraph]) -> Iterator[str]:
    """Neighbouring paragraphs of one file, joined under their line numbers."""
    for index, group in groupby(paragraphs, key=lambda p: p.sheet_index):
        sheet, spans = file.sheets[index], list[tuple[int, int]]()
        for paragraph in group:
            start = spans.pop()[0] if spans and spans[-1][1] == paragraph.start else paragraph.start
            spans.append((start, paragraph.end))
        for start, end in spans:
            while not sheet.lines[end - 1].strip():
                end -= 1
            place = f"lines {start + 1}–{end}" if sheet.is_numbered else "lines of unknown number"
            yield f"{place}:\n{quoted(chr(10).join(sheet.lines[start:end]))}"


def _paragraphs(path: str, file: File, mentions: Mapping[str, float]) -> Iterator[Paragraph]:
    file_weight = file.touched + EDITED_BONUS * file.edited
    for index, sheet in enumerate(file.sheets):
        for start, end in _spans(sheet):
            worth = file_weight**0.5 * sum(sheet.heat[start:end]) / (end - start)
            if worth >= MIN_HEAT and (text := "\n".join(sheet.lines[start:end])).strip():
                mentioned = max((mentions.get(name, 0.0) for name in names_in(text)), default=0.0)
                yield Paragraph(path, index, start, end, text, worth * (1 + MENTION_BONUS * min(mentioned, 2)))


def _spans(sheet: Sheet) -> Iterator[tuple[int, int]]:
    """Runs of known lines, parted at blank lines where they can be."""
    start = 0
    for index, line in enumerate([*sheet.lines, UNSEEN]):
        if line == UNSEEN or len(line) > _MAX_LINE_CHARS:
            if index > start:
                yield start, index
            start = index + 1
        elif index + 1 - start >= (MAX_LINES if line else MIN_LINES):
            yield start, index + 1
            start = index + 1
