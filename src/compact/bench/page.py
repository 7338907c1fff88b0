"""The report as one markdown page that needs no other file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from compact.bench.results import Comparison
from compact.bench.tables import Heading, Part, TextChart, TextTable, parts_of
from compact.config import load_config
from compact.files import replace_file
from compact.history.refs import digest
from compact.wiki.markup import inline, safe
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki


def markdown_page(comparisons: Sequence[Comparison]) -> str:
    parts = [part for comparison in comparisons for part in parts_of(comparison)]
    return (
        safe("\n\n".join(["# Benchmark of compaction policies", *("\n".join(_lines(part)) for part in parts)])) + "\n"
    )


def file_in_wiki(comparisons: Sequence[Comparison], project: Path) -> Path:
    """A later report on the same setups replaces the page."""
    folder = wiki_folder(project, load_config(project).wiki.dir)
    name = digest(*sorted(repr(comparison.setup) for comparison in comparisons), digits=6)
    path, wiki = folder / "benchmarks" / f"policies-{name}.md", Wiki(folder)
    replace_file(path, markdown_page(comparisons).encode())
    with wiki.update():  # Lists the page in the index, and commits it.
        return path


def _lines(part: Part) -> Iterator[str]:
    if isinstance(part, Heading):
        yield f"{'#' * part.level} {inline(part.text)}"
    elif isinstance(part, TextTable):
        rules = ["---" if index < part.text_columns else "---:" for index in range(len(part.headers))]
        cells = [[inline(cell).replace("\\|", "|").replace("|", "\\|") for cell in row] for row in part.rows]
        yield from (f"| {' | '.join(row)} |" for row in (part.headers, rules, *cells))
    elif isinstance(part, TextChart):
        yield from ("```text", *part.lines, "```")
    else:
        yield inline(part)
