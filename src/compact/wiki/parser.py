"""Reads any markdown file as a page. Whatever is wrong with it, its text can still be searched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct
from msgspec.structs import replace

from compact.wiki.files import MAX_PAGE_CHARS, page_text, split_front_matter, stamps
from compact.wiki.findings import EVIDENCE, FORMAT_VERSION, LABELS, STATUSES, Page, Source
from compact.wiki.markup import code, one_line, safe
from compact.wiki.redaction import MASK

_LISTING = re.compile(r"---\nversion: \d+\nkind: (?:index|session)\n")
_LISTED = re.compile(
    r"(?m)^(?:## .*|- Steps \d+ to \d+.*|- [\w: -]{0,30}\[.*\]\(([^()\s]+\.md)\)(?: \(contested\))?)\n"
)
_SHOWN_IN_BRIEF = re.compile(rb"(?i)\nlabel *: *[\"']?(?:rule|question)")
_HEAD_BYTES = 2_000
_MAX_LISTING_CHARS = 50_000_000
_MAX_FRONT_MATTER_CHARS = 100_000
_MAX_STATEMENT_CHARS = 1_500
_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_BOOKKEEPING = re.compile(
    rf"Evidence$|(?:{'|'.join(EVIDENCE)})(?:, \d{{4}}-|$)|(?:Superseded by|Supersedes|Contested by):"
)


class Parsed(Struct, frozen=True):
    page: Page
    text: str = ""
    """What is searched besides title and terms, as one line."""
    links: tuple[str, ...] = ()


def parse_file(folder: Path, path: str) -> Parsed:
    try:
        text, listed = _text_and_listed(folder / path)
    except OSError as error:
        return Parsed(Page(path=path, title=PurePosixPath(path).stem, problem=f"it cannot be read: {error.strerror}"))
    problem = ""
    if len(text) >= MAX_PAGE_CHARS:
        problem = f"it is over {MAX_PAGE_CHARS:,} characters, of which only the first are searched"
    elif "\0" in text or text.count("\ufffd") * 20 > len(text):
        problem = "it is not UTF-8 text"
    parsed = parse(path, text[:MAX_PAGE_CHARS], problem)
    return replace(parsed, links=(*parsed.links, *listed))


def pages_for_brief(folder: Path) -> list[Page]:
    """Those that it can show, found without the index. Any other is given by its path alone."""
    pages = []
    for path in stamps(folder):
        with suppress(OSError), open(f"{folder}/{path}", "rb", buffering=0) as file:  # noqa: PTH123 (pathlib is slower)
            is_shown = _SHOWN_IN_BRIEF.search(file.read(_HEAD_BYTES))
            pages.append(parse_file(folder, path).page if is_shown else Page(path=path, title=""))
    return [page for page in pages if not page.kind]


def has_secret(file: Path) -> bool:
    text = _text_and_listed(file)[0]
    return safe(text).count(MASK) > text.count(MASK)


def _text_and_listed(file: Path) -> tuple[str, list[str]]:
    """Of a listing, only what people added, and where our own lines lead. Those would just repeat the findings."""
    text = page_text(file)
    if not _LISTING.match(text):
        return text, []
    text = page_text(file, _MAX_LISTING_CHARS)
    return _LISTED.sub("", text), list(filter(None, _LISTED.findall(text)))


def parse(path: str, original: str, problem: str = "") -> Parsed:
    redacted = safe(original)
    front, body = split_front_matter(redacted)
    try:
        fields = _fields(front, body)
    except ValueError as error:
        fields, body, problem = {}, redacted.removeprefix("---"), f"its front matter is broken: {error}"
    tokens = _MARKDOWN.parse(body)
    kind, blocks = _text(fields.get("kind")), list(_blocks(tokens))
    heading = next((block for block in blocks if block.tag == "h1"), None)
    blocks = [block for block in blocks if block is not heading]
    sources = tuple(_source(entry) for entry in _items(fields.get("sources")) if isinstance(entry, dict))
    label, status = _text(fields.get("label")).lower(), _text(fields.get("status")).lower()
    lead = blocks[: next((n for n, block in enumerate(blocks) if _BOOKKEEPING.match(block.plain)), len(blocks))]
    title = (heading and heading.marked) or _text(fields.get("title")) or PurePosixPath(path).stem
    page = Page(
        path=path,
        title=title[:300],
        id=_text(fields.get("id")),
        kind=kind if kind in ("index", "session", "glossary") else "",
        label=re.sub("[ _]", "-", label) if re.sub("[ _]", "-", label) in LABELS else label,
        evidence=_text(fields.get("evidence")).lower(),
        status=status if status in STATUSES else "active",
        date=max([_text(fields.get("date")), *(source.date for source in sources)]),
        statement="\n\n".join(block.marked for block in lead)[:_MAX_STATEMENT_CHARS] or title,
        terms=tuple(term for key in ("terms", "tags", "aliases") for term in _texts(fields.get(key))),
        sources=sources,
        superseded_by=_texts(fields.get("superseded_by")),
        contested_by=_texts(fields.get("contested_by")),
        problem=problem or _version_problem(fields),
    )
    children = (child for token in tokens for child in token.children or ())
    links = tuple(str(child.attrs.get("href") or child.attrs.get("src")) for child in children if child.attrs)
    return Parsed(page, _searched_text(page, blocks), links)


class _Block(Struct, frozen=True):
    tag: str
    plain: str
    marked: str
    """With its code spans in backticks."""


def _blocks(tokens: list[Token]) -> Iterator[_Block]:
    for before, token in zip([Token("", "", 0), *tokens], tokens, strict=False):
        if token.type == "inline":
            plain = marked = ""
            for child in token.children or ():
                text = " " if child.type in ("softbreak", "hardbreak", "html_inline") else child.content
                plain, marked = plain + text, marked + (code(text) if child.type == "code_inline" else text)
            yield _Block(before.tag, one_line(plain), one_line(marked))
        elif token.type in ("fence", "code_block"):
            yield _Block("code", one_line(token.content), code(token.content))
        elif token.type == "html_block" and (text := one_line(re.sub(r"<[^<>]*>", " ", token.content))):
            yield _Block("html", text, text)


def _searched_text(page: Page, blocks: list[_Block]) -> str:
    """Of a finding, without our bookkeeping and without quotations that only repeat it."""
    if not page.id:
        return " ".join(block.plain for block in blocks)
    text = ""
    for part in (part for block in blocks if not _BOOKKEEPING.match(block.plain) for part in block.plain.split(" … ")):
        text += "" if part.rstrip("…") in text else f" {part}"
    return text.strip()


def _fields(front: str | None, body: str) -> dict[str, Any]:
    if front is None:
        if re.match(r"---[ \t]*\n\w+:", body):
            raise ValueError("it has no closing ---")
        return {}
    if len(front) > _MAX_FRONT_MATTER_CHARS or re.search(r"[\[{]{40}", front):
        raise ValueError("it is too large or too deeply nested")
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        # The base loader keeps `no` and `1.10` as they were typed, and builds no objects.
        fields = YAML(typ="base").load(front) or {}
    except (YAMLError, RecursionError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" (line {mark.line + 2})" if mark else ""
        raise ValueError(one_line(getattr(error, "problem", None) or "it is not YAML")[:100] + place) from error
    if not isinstance(fields, dict):
        raise ValueError("it is not a list of `key: value` lines")
    return {str(key).lower(): value for key, value in fields.items()}


def _version_problem(fields: dict[str, Any]) -> str:
    version = _number(fields.get("version"))
    is_newer = version > FORMAT_VERSION and ("sources" in fields or "kind" in fields)
    return f"it has format version {version}, which needs a newer compact" if is_newer else ""


def _source(entry: dict[str, Any]) -> Source:
    texts: dict[str, Any] = {name: _text(entry.get(name)) for name in Source.__struct_fields__}
    return Source(**{**texts, "step": _number(entry.get("step"))})


def _number(value: object) -> int:
    return int(text) if (text := _text(value)).isdecimal() and len(text) < 10 else 0


def _text(value: object) -> str:
    return one_line(safe(value)) if isinstance(value, str) else ""


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _texts(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(_text, _items(value)))))
