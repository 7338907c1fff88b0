"""Reads any markdown file as a page. Whatever is wrong with it, its text can still be searched."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct
from msgspec.structs import replace

from compact.wiki import conversations, front_matter, listings
from compact.wiki.files import MAX_PAGE_CHARS, page_text, split_front_matter, stamps
from compact.wiki.findings import (
    CONVERSATION,
    CONVERSATIONS,
    EVIDENCE,
    FORMAT_VERSION,
    LABELS,
    STATUSES,
    Page,
    Passage,
    Source,
)
from compact.wiki.markup import code, one_line, printable, safe
from compact.wiki.redaction import MASK

_KINDS = ("index", "topic", "session", "glossary", CONVERSATION)
_OURS = re.compile(r"\s*--- *\nversion: \d+ *\nkind: (index|topic|session|conversation) *\n")
_LINK = re.compile(r"(?<!\\)\]\(([^()\s]+\.md)\)")
_SHOWN_IN_BRIEF = re.compile(rb"(?i)\n(?:label|kind) *: *[\"']?(rule|question|session)")
_DATE = re.compile(rb"date: \W?([\w:-]+)")
_MOST_READ_FOR_BRIEF = 100
_HEAD_BYTES = 2_000
_MAX_OWN_PAGE_CHARS = 50_000_000
_PASSAGE_CHARS = 2_000
_MAX_STATEMENT_CHARS = 1_500
_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_BOOKKEEPING = re.compile(
    rf"Evidence$|(?:{'|'.join(EVIDENCE)})(?:, \d{{4}}-|$)|(?:Superseded by|Supersedes|Contested by):"
)


class Parsed(Struct, frozen=True):
    page: Page
    passages: tuple[Passage, ...] = ()
    """What is searched besides title and terms."""
    links: tuple[str, ...] = ()


def parse_file(folder: Path, path: str) -> Parsed:
    try:
        text = whole_text(folder / path)
    except OSError as error:
        return Parsed(Page(path=path, title=PurePosixPath(path).stem, problem=f"it cannot be read: {error.strerror}"))
    problem = ""
    if len(text) >= MAX_PAGE_CHARS and not _OURS.match(text):
        problem = f"it is over {MAX_PAGE_CHARS:,} characters, of which only the first are searched"
    elif "\0" in text or text.count("\ufffd") * 20 > len(text):
        problem = "it is not UTF-8 text"
    return parse(path, text, problem)


def whole_text(file: Path) -> str:
    """Our own pages may be far longer than those that people write."""
    text = page_text(file)
    return page_text(file, _MAX_OWN_PAGE_CHARS) if len(text) >= MAX_PAGE_CHARS and _OURS.match(text) else text


def pages_for_brief(folder: Path) -> list[Page]:
    """Those that it can show, found without the index. Any other is given by its path alone."""
    pages: list[Page] = []
    dated: dict[bytes, list[tuple[bytes, str]]] = defaultdict(list)
    for path in (path for path in stamps(folder) if not path.startswith(f"{CONVERSATIONS}/")):
        with suppress(OSError), open(f"{folder}/{path}", "rb", buffering=0) as file:  # noqa: PTH123 (pathlib is slower)
            head = file.read(_HEAD_BYTES)
            if shown := _SHOWN_IN_BRIEF.search(head):
                # People seldom date their own pages, and those must not be the ones left out.
                dated[shown[1].lower()].append((max(_DATE.findall(head), default=b"9"), path))
            elif b"\nkind: " not in head:
                pages.append(Page(path=path, title=""))
    newest = (path for paths in dated.values() for _, path in sorted(paths)[-_MOST_READ_FOR_BRIEF:])
    return pages + [parse_file(folder, path).page for path in newest]


def has_secret(file: Path) -> bool:
    text = whole_text(file)
    return safe(text).count(MASK) > text.count(MASK)


def parse(path: str, original: str, problem: str = "") -> Parsed:
    ours = kind[1] if (kind := _OURS.match(original)) else ""
    if ours in ("index", "topic"):
        # Only what people added is read. Our own lines just repeat the findings.
        parsed = _parse(path, listings.without_our_lines(original).rstrip()[:MAX_PAGE_CHARS], problem)
        return replace(parsed, links=(*parsed.links, *_LINK.findall(original)))
    if ours != CONVERSATION:
        return _parse(path, original, problem)
    text = original if conversations.is_as_written(original) else safe(original)
    page = replace(_parse(path, text[: text.find("\n## ")], problem).page, label=CONVERSATION, statement="")
    return Parsed(page, tuple(conversations.passages(text, page.title, page.date)))


def _parse(path: str, original: str, problem: str) -> Parsed:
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
        kind=kind if kind in _KINDS else "",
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
        assistant=_text(fields.get("assistant")),
        session=_text(fields.get("session")),
        parent=_text(fields.get("parent")),
        files=_texts(fields.get("files")),
    )
    if kind == "session":
        page = _with_sections(page, blocks)
    children = (child for token in tokens for child in token.children or ())
    links = tuple(str(child.attrs.get("href") or child.attrs.get("src")) for child in children if child.attrs)
    first_line = redacted.count("\n", 0, len(redacted) - len(body)) + 1
    return Parsed(page, _passages(page, blocks, first_line), links)


class _Block(Struct, frozen=True):
    tag: str
    plain: str
    marked: str
    """With its code spans in backticks."""
    line: int


def _blocks(tokens: list[Token]) -> Iterator[_Block]:
    for before, token in zip([Token("", "", 0), *tokens], tokens, strict=False):
        line = token.map[0] if token.map else 0
        if token.type == "inline":
            plain = marked = ""
            for child in token.children or ():
                text = " " if child.type in ("softbreak", "hardbreak", "html_inline") else child.content
                plain, marked = plain + text, marked + (code(text) if child.type == "code_inline" else text)
            yield _Block(before.tag, one_line(plain), one_line(marked), line)
        elif token.type in ("fence", "code_block"):
            yield _Block("code", one_line(token.content), code(token.content), line)
        elif token.type == "html_block" and (text := one_line(re.sub(r"<[^<>]*>", " ", token.content))):
            yield _Block("html", text, text, line)


def _with_sections(page: Page, blocks: list[_Block]) -> Page:
    """What a session's page says, which someone may have corrected."""
    under: dict[str, list[str]] = {}
    items: list[str] = []
    for block in blocks:
        if block.tag == "h2":
            items = under.setdefault(block.plain, [])
        else:
            items.append(block.marked)
    files = tuple(item.strip("`") for item in under.get(listings.FILES, ()) if item.startswith("`"))
    outcome = "".join(under.get(listings.OUTCOME, [])[:1])
    return replace(page, statement=outcome, files=files, left_open=tuple(under.get(listings.LEFT_OPEN, ())))


def _passages(page: Page, blocks: list[_Block], first_line: int) -> tuple[Passage, ...]:
    """Of a finding, without our bookkeeping and without quotations that only repeat it."""
    found = [Passage(first_line, page.date, "", "")]
    for block in blocks:
        if (page.id and _BOOKKEEPING.match(block.plain)) or (page.kind and block.tag == "h2"):
            continue
        parts = block.plain.split(" … ") if page.id else [block.plain]
        for part in (piece for whole in parts for piece in conversations.pieces(whole)):
            if len(found[-1].text) + len(part) > _PASSAGE_CHARS:
                found.append(Passage(first_line + block.line, page.date, "", ""))
            if not (page.id and part.rstrip("…") in found[-1].text):
                found[-1] = replace(found[-1], text=f"{found[-1].text}\n{part}".strip())
    return tuple(found)


def _fields(front: str | None, body: str) -> dict[str, Any]:
    if front is None and re.match(r"---[ \t]*\n\w+:", body):
        raise ValueError("it has no closing ---")
    return front_matter.read(front) if front else {}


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
    # An escape in YAML can spell what the page's text did not show.
    return one_line(printable(value)) if isinstance(value, str) else ""


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _texts(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(_text, _items(value)))))
