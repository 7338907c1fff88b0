"""Pages that we write again and again, and that people may edit too.

A comment on the last line holds a hash of each line that we wrote. So our lines can be replaced and everyone else's
kept, on any machine and after any merge.
"""

import re
from collections import defaultdict

from msgspec import Struct

from compact.history.refs import digest
from compact.wiki.files import split_front_matter

OUTCOME, LEFT_OPEN, FILES = "What came of it", "Left open", "Files changed"
"""Headings of a session's page that are read back."""
_MEMORY = re.compile(r"(?m)^\[//\]: # \(listed 1:([0-9a-f ]*)\)[ \t]*$\n?")
# Pages from before there was such a comment.
_OLD_LINE = re.compile(
    r"- Steps \d+ to \d+.*|# (?:Index|By topic|\w+ session \S{1,8})"
    r"|- (?:[a-z-]+: |[\d-]{10} )?"
    r"\[.*\]\((?:\.\./)?(?:(?:findings|sessions)/\S+|topics|glossary)\.md\)(?: \(contested\))?"
)


class Listing(Struct, frozen=True):
    path: str
    front: str
    sections: dict[str, list[str]]
    """Under each heading, its paragraphs and list items, each one line. The title is under the heading ""."""


def merged(text: str | None, listing: Listing) -> str:
    """A line that someone added stays where it is, and one of ours that someone deleted stays deleted."""
    front, body = split_front_matter(text or "")
    listed, theirs = _listed(body), _sections(body)
    present = {_hash(line) for lines in theirs.values() for line in lines}
    deleted = listed - present
    own = {line for lines in theirs.values() for line in lines if line and not _is_ours(line, listed)}
    has_title = any(line.startswith("# ") for line in own)
    parts = []
    for heading in dict.fromkeys([*listing.sections, *theirs]):
        wanted = [
            line
            for line in dict.fromkeys(listing.sections.get(heading, ()))
            if _hash(line) not in deleted and line not in own and not (has_title and line.startswith("# "))
        ]
        lines = theirs.get(heading, [])
        if section := _section(wanted, lines, own):
            parts.append(f"## {heading}\n\n{section}" if heading else section)
        elif heading in theirs and heading and not any(lines) and _hash(f"## {heading}") not in listed:
            parts.append(f"## {heading}")
    ours = (line for heading, lines in listing.sections.items() for line in (f"## {heading}", *lines) if lines)
    memory = f"[//]: # (listed 1: {' '.join(dict.fromkeys(_hash(line) for line in ours if line not in own))})"
    return f"{_front(front, listing.front)}\n" + "\n\n".join([*parts, memory]) + "\n"


def without_our_lines(text: str) -> str:
    """Lines keep their numbers."""
    listed = _listed(text)
    lines = _MEMORY.sub("", text).split("\n")
    return "\n".join(
        "" if line[:2] != "# " and (_is_ours(line, listed) or line[:3] == "## ") else line for line in lines
    )


def has_hand_edits(text: str) -> bool:
    body = split_front_matter(text)[1]
    listed = _listed(body)
    return any(line and not _is_ours(line, listed) for lines in _sections(body).values() for line in lines)


def without_links_to(text: str, target: str) -> str:
    return re.sub(rf"(?m)^- .*\]\((?:\.\./)*{re.escape(target)}\).*\n?", "", text)


def _front(theirs: str | None, ours: str) -> str:
    """Only the date is ours to change."""
    if theirs is None:
        return ours
    if date := re.search(r"(?m)^date: .*\n", ours):
        theirs = re.sub(r"(?m)(?:^date: .*\n)+", date[0], theirs)
    return f"---\n{theirs}---\n"


def _section(wanted: list[str], lines: list[str], own: set[str]) -> str:
    """Each stretch of their lines follows the last of our lines before it that is still there."""
    following: dict[str | None, list[str]] = defaultdict(list)
    anchor, kept = None, set(wanted)
    for line in lines:
        if line in own or not line:
            following[anchor].append(line)
        elif line in kept or (line.startswith("# ") and wanted):
            anchor = line if line in kept else wanted[0]
    text = "\n".join(following[None]).strip("\n")
    for line in wanted:
        is_next_item = line.startswith("- ") and text[text.rfind("\n") + 1 :].startswith(("- ", "  "))
        text += ("\n" if is_next_item else "\n\n" * bool(text)) + line
        if added := "\n".join(following[line]).rstrip("\n"):
            text += "\n" + re.sub(r"^\n+", "\n", added)
    return text


def _sections(body: str) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {"": []}
    lines, is_code = sections[""], False
    for line in _MEMORY.sub("", body).split("\n"):
        is_code ^= line.startswith("```")
        if line.startswith("## ") and not is_code:
            lines = sections.setdefault(line[3:].strip(), [])
        else:
            lines.append(line if line.strip() else "")
    return sections


def _listed(text: str) -> set[str]:
    return {one for hashes in _MEMORY.findall(text) for one in hashes.split()}


def _is_ours(line: str, listed: set[str]) -> bool:
    return _hash(line) in listed if listed else bool(_OLD_LINE.fullmatch(line))


def _hash(line: str) -> str:
    return digest(line.rstrip(), digits=8)
