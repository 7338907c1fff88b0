"""What a model wrote about each topic. A sentence is shown only while the finding that it quotes still holds."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from compact.files import replace_file
from compact.wiki.findings import Page
from compact.wiki.markup import inline, link, one_line
from compact.wiki.writer import relative

PATH = ".compact/topic-prose-1.jsonl"


class Sentence(Struct, frozen=True):
    topic: str
    basis: str
    """A hash of what the model was shown."""
    text: str = ""
    quote: str = ""
    source: str = ""
    """The path of the finding that holds the quotation."""


def stored(folder: Path) -> list[Sentence]:
    try:
        return msgspec.json.Decoder(Sentence).decode_lines((folder / PATH).read_bytes())
    except (OSError, msgspec.DecodeError):
        return []


def store(folder: Path, sentences: list[Sentence]) -> None:
    replace_file(folder / PATH, msgspec.json.Encoder().encode_lines(sentences))


def quotes(sentence: Sentence, page: Page | None) -> bool:
    return bool(page and sentence.quote in one_line(f"{page.title} {page.statement}"))


def lines(folder: Path, pages: Mapping[str, Page]) -> dict[str, list[str]]:
    """By topic. What quotes a forgotten finding is forgotten with it."""
    every = stored(folder)
    kept = [one for one in every if not one.text or one.source in pages]
    if kept != every:
        store(folder, kept)
    found: dict[str, list[str]] = {}
    for one in kept:
        if one.text and pages[one.source].status == "active" and quotes(one, pages[one.source]):
            source = link(f"“{one.quote}”", relative(one.topic, one.source))
            found.setdefault(one.topic, ["Written by a model, from the findings that it quotes:"])
            found[one.topic].append(f"- {inline(one.text)} ({source})")
    return found
