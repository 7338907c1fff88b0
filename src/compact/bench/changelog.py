"""Reads a changelog into sections and items. reStructuredText differs from markdown only in what is rewritten here."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt

from compact.bench.versions import PATTERN, Version, version_in

MAX_DEPTH = 8
"""Of releases inside releases."""

_MARKDOWN = MarkdownIt("commonmark").disable("inline")
_ADORNMENT = re.compile(r"([=\-~^+*#\"'.:_])\1{2,}\s*")
_MARKER = re.compile(r"\s*(?:[-*+]|\d+[.)])(?:\s|$)")
_DATE = r"\d{4}-\d\d-\d\d"
_LEAD = rf"[\W_]{{0,8}}(?:{_DATE}\W+)?"
_VERSION_FIRST = re.compile(rf"{_LEAD}(?:(?:version|release)\W+)?v?\.?{PATTERN}", re.IGNORECASE)
_VERSION_LATER = re.compile(rf"(?:\S+\s+){{0,5}}\S*?(?<=[\s@:\[-])v?{PATTERN}", re.IGNORECASE)
_UNRELEASED = re.compile(r"[\W_]*(unreleased|upcoming|in development|(next( release| version)?|main|master)\W*$)", re.I)
_NO_WORK = re.compile(r"\W*((new )?contributors|thanks|credits|acknowledge?ments|authors)\b", re.IGNORECASE)
_NO_REQUEST = re.compile(
    rf"\W*(released?\b.{{0,40}}$|unreleased\W*$|{_DATE}\W*$|full changelog|no (code )?changes)|\.\. ", re.IGNORECASE
)
_TO_THE_ANSWER = r"https?://[^\s()<>]{1,200}/(?:pull|issues|commits?|compare|merge_requests)/[^\s()<>]+"
_REFERENCES = re.compile(
    rf"\[(?P<label>[^\[\]]*)\]\({_TO_THE_ANSWER}\)|`(?P<title>[^`<]*)<{_TO_THE_ANSWER}>`__?|<?{_TO_THE_ANSWER}>?"
    r"|:(?:pr|pull|issue|commit):`[^`]*`"
)
_LINE_LEVEL, _LABEL_LEVEL = 7, 8
"""For a version and a category that stand on a line without heading markup."""


@dataclass
class Section:
    version: Version | None
    """None for what is not yet released."""
    title: str
    level: int
    items: list[str] = field(default_factory=list)


class _Block(NamedTuple):
    kind: Literal["heading", "item", "prose"]
    text: str
    level: int = 0


def sections_of(text: str, *, is_markdown: bool) -> list[Section]:
    """In the file's order. An item starts with its category, and keeps the bullets nested in it."""
    text = re.sub(r"\r\n?", "\n", text).expandtabs(4)
    sections: list[Section] = []
    section, is_flat = None, False
    for heading, blocks in _under_headings(_blocks(text if is_markdown else _with_hash_headings(text))):
        category = _plain(heading.text)
        if _is_release(heading, section):
            sections.append(section := Section(version_in(category), category, heading.level))
            category, is_flat = "", False
        elif section and heading.level <= section.level < _LINE_LEVEL:
            # Some tools write a release's categories at its own level. After its items, such a heading ends it.
            is_flat = is_flat or not section.items
            section = section if is_flat else None
        if section and not _NO_WORK.match(category):
            section.items += [f"{category}: {item}" if category else item for item in _items(blocks)]
    return sections


def _is_release(heading: _Block, current: Section | None) -> bool:
    title = _plain(heading.text)
    if _VERSION_FIRST.match(title) or _UNRELEASED.match(title):
        return True
    if not (found := _VERSION_LATER.match(title)):
        return False
    # Under "Shop 3.1", "Support for Python 3.12" is a category and "Shop 3.1.2" is a release.
    return (
        current is None or heading.level <= current.level or current.title.startswith(title[: found.start("numbers")])
    )


def _items(blocks: list[_Block]) -> list[str]:
    """The bullets. Where there are none, the prose is one item."""
    items = [block.text for block in blocks if block.kind == "item"]
    prose = "\n\n".join(block.text for block in blocks if not _NO_REQUEST.match(block.text))
    return [text for item in items or [prose] if any(map(str.isalnum, text := without_references(item)))]


def _under_headings(blocks: Iterator[_Block]) -> Iterator[tuple[_Block, list[_Block]]]:
    every = list(blocks)
    starts = [index for index, block in enumerate(every) if block.kind == "heading"]
    for start, end in pairwise([*starts, len(every)]):
        yield every[start], every[start + 1 : end]


def _blocks(text: str, depth: int = 0) -> Iterator[_Block]:
    if depth > MAX_DEPTH:
        raise RecursionError
    lines, tokens = text.split("\n"), _MARKDOWN.parse(text)
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        source = lines[slice(*token.map)] if token.map else []
        if token.type == "heading_open" and token.level == 0 and following:
            yield _Block("heading", following.content, int(token.tag[1]))
        elif token.type == "list_item_open" and token.level == 1:
            yield from _item_blocks(source, depth)
        elif token.type == "code_block" and token.level == 0 and _MARKER.match(token.content):
            # Plain text and reStructuredText often indent a whole list.
            yield from _blocks(textwrap.dedent(token.content), depth + 1)
        elif token.type in ("paragraph_open", "fence") and token.level == 0:
            yield from _paragraph_blocks(source, depth)


def _item_blocks(lines: list[str], depth: int) -> Iterator[_Block]:
    head, rest = _MARKER.sub("", lines[0], count=1).strip(), textwrap.dedent("\n".join(lines[1:])).rstrip()
    if _is_version_line(head) and _MARKER.match(rest):
        yield _Block("heading", head, _LINE_LEVEL)
        yield from _blocks(rest, depth + 1)
    else:
        yield _Block("item", f"{head}\n{rest}".strip())


def _paragraph_blocks(lines: list[str], depth: int) -> Iterator[_Block]:
    text = "\n".join(lines).strip()
    if _is_version_line(lines[0]):
        yield _Block("heading", lines[0], _LINE_LEVEL)
        yield from _blocks(textwrap.dedent("\n".join(lines[1:])), depth + 1)
    elif re.fullmatch(r"(\*\*|__)[^*_\n]{1,40}\1:?|\w+( \w+){0,2}:", text) and not _NO_REQUEST.match(text):
        yield _Block("heading", text, _LABEL_LEVEL)
    else:
        yield _Block("prose", text)


def _is_version_line(line: str) -> bool:
    """A release's title with no heading markup: its version, and at most a date or a name after it."""
    found = _VERSION_FIRST.match(line := _plain(line))
    return found is not None and bool(re.fullmatch(r"\W*|\s*[-–—(/:,].{0,40}|\s+\d.{0,20}", line[found.end() :]))


def _with_hash_headings(text: str) -> str:
    """Underlined titles become `#` headings, in the order in which their styles first appear."""
    lines, styles = ["", *text.split("\n")], list[tuple[str, bool]]()
    for index in range(2, len(lines)):
        above, title, under = lines[index - 2 : index + 1]
        is_overlined = bool(_ADORNMENT.fullmatch(above))
        is_title = title.strip() and (is_overlined or not title[0].isspace()) and not _ADORNMENT.fullmatch(title)
        if is_title and _ADORNMENT.fullmatch(under) and not _MARKER.match(title):
            if (style := (under[0], is_overlined)) not in styles:
                styles.append(style)
            heading = f"{'#' * min(styles.index(style) + 1, 6)} {title.strip()}"
            lines[index - 2 : index + 1] = ["" if is_overlined else above, heading, ""]
    return "\n".join(lines)


def _plain(title: str) -> str:
    """Without link targets, tags and emphasis."""
    return re.sub(r"(?<=\])\([^()]*\)|<[^<>]*>|:\w+:(?=`)|[*`]|(?<!\w)_+|_+(?!\w)", "", title[:500]).strip(" :")


def without_references(item: str) -> str:
    """A link to the pull request is a link to the answer."""

    def words(found: re.Match[str]) -> str:
        label = (found["label"] or found["title"] or "").strip()
        return "\0" if re.fullmatch(r"`?(\S*[#!-]\d+|\d+|[0-9a-f]{7,40})?`?", label) else label

    marked = _REFERENCES.sub(words, item)
    marked = re.sub(r"\n *\0[\0 ]*$", "", marked, flags=re.MULTILINE)
    return re.sub(r"\(\0[\0\s,]*\)|\0[\0\s,]*\0|\0", "\0", marked).replace(" \0", "").replace("\0", "").strip()
