"""The links on a wiki page, and the pages that they lead to."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

from compact.errors import CompactError
from compact.wiki.findings import Page
from compact.wiki.store import Wiki

_WIKILINK = re.compile(r"\[\[([^\[\]|\n]{1,200})(?:\|([^\[\]\n]{1,200}))?\]\]")


class Link(NamedTuple):
    text: str
    target: str


def parser() -> MarkdownIt:
    """GitHub's markdown with Obsidian's [[links]]. Bare names stay text, since `setup.py` looks like an address."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    markdown.inline.ruler.before("link", "wikilink", _wikilink)
    return markdown


def links_in(text: str) -> list[Link]:
    found: list[Link] = []
    is_inside = False
    for token in (child for block in parser().parse(text) for child in block.children or ()):
        if token.type == "link_open":
            found.append(Link("", unquote(str(token.attrs["href"]))))
        elif is_inside:
            found[-1] = Link(found[-1].text + token.content, found[-1].target)
        is_inside = token.type == "link_open" or (is_inside and token.type != "link_close")
    return list(dict.fromkeys(found))


def is_outside(target: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+:\S|//", target))


def destination(wiki: Wiki, page: Page, target: str) -> tuple[Page, str]:
    """The page, and the slug of a heading on it. A path counts from `page`; failing that, it is a page's name."""
    name, _, heading = target.replace("\\", "/").partition("#")
    slug = "-".join(heading.lower().split())
    if not name:
        return page, slug
    for wanted in (posixpath.normpath(posixpath.join(posixpath.dirname(page.path), name)), name):
        try:
            return wiki.find(wanted.lstrip("/")), slug
        except CompactError:
            continue
    raise CompactError(f"{name} is not a page of this wiki.")


def _wikilink(state: StateInline, is_silent: bool) -> bool:
    if not (found := _WIKILINK.match(state.src, state.pos, state.posMax)):
        return False
    if not is_silent:
        state.push("link_open", "a", 1).attrs["href"] = found[1].strip()
        state.push("text", "", 0).content = found[2] or found[1]
        state.push("link_close", "a", -1)
    state.pos = found.end()
    return True
