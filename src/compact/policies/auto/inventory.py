"""The working set as a model reads it: each file with its excerpts and names, then other names by their source."""

from collections.abc import Iterator

from compact.policies.auto.excerpts import Paragraph, chosen_paragraphs, excerpts
from compact.policies.auto.names import NameSource, names_in
from compact.policies.auto.working_set import WorkingSet
from compact.policies.blocks import Passage, inline

_CODE_SHARE = 0.8
_MIN_NAME_WORTH = 0.00035
_LABEL_CHARS = 15


def inventory(work: WorkingSet, shown: str, budget_chars: float) -> Passage:
    """`shown` is the rest of the block, whose names need no repeating."""
    paragraphs = chosen_paragraphs(work, _CODE_SHARE * budget_chars)
    known = work.tail_names.union(names_in(shown), *(names_in(paragraph.text) for paragraph in paragraphs))
    names = _chosen_names(work, known, budget_chars - sum(len(paragraph.text) for paragraph in paragraphs))
    return Passage("\n\n".join(_sections(work, paragraphs, names)))


def _chosen_names(work: WorkingSet, known: set[str], budget_chars: float) -> dict[NameSource, list[str]]:
    worths = {name: weight / (len(name) + 10) for name, weight in work.name_weights.items() if name not in known}
    chosen: dict[NameSource, list[str]] = {}
    for name in sorted(worths, key=lambda name: -worths[name]):
        # A file's own path is its heading.
        source, listed = (
            (NameSource(name, is_file=True), []) if name in work.files else (work.name_sources[name], [name])
        )
        budget_chars -= sum(map(len, listed)) + 1 + (0 if source in chosen else len(source.label) + _LABEL_CHARS)
        if worths[name] < _MIN_NAME_WORTH or budget_chars < 0:
            break
        chosen.setdefault(source, []).extend(listed)
    return chosen


def _sections(work: WorkingSet, paragraphs: list[Paragraph], names: dict[NameSource, list[str]]) -> Iterator[str]:
    paths = {paragraph.path for paragraph in paragraphs} | {source.label for source in names if source.is_file}
    if paths:
        yield "# Files, as last read or edited here. Each line has two more leading spaces than in the file."
    for path in sorted(paths):
        file = work.files[path]
        lines = [f"{'Edited' if file.changes else 'Read'}: {inline(path)}"]
        lines += excerpts(file, [paragraph for paragraph in paragraphs if paragraph.path == path])
        if found := names.get(NameSource(path, is_file=True)):
            lines.append(f"names in it: {' '.join(sorted(found))}")
        yield "\n".join(lines)
    others = [f"In {inline(s.label)}: {' '.join(sorted(found))}" for s, found in names.items() if not s.is_file]
    if others:
        yield "\n".join(["# Other names seen", *sorted(others)])
