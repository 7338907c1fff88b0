"""A session's dialogue as a page, and the passages of it that are searched.

Everything that was said stands in a block quote, so only our own lines can open a turn or name a speaker.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from compact.history.refs import digest
from compact.wiki import front_matter
from compact.wiki.files import split_front_matter
from compact.wiki.findings import CONVERSATIONS, FORMAT_VERSION, Passage, SessionNotes
from compact.wiki.markup import CODE_SPAN, inline

IGNORE_PATH = f"{CONVERSATIONS}/.gitignore"
IGNORE_TEXT = "# Conversations stay out of git. To share them, set wiki.share_conversations in your config.\n*\n"
USER = "You"

_PASSAGE_CHARS = 1_100
_CONTEXT_CHARS = 200
_TURN = re.compile(r"(?m)^## Turn (\d+)(?:, (\d{4}-\d\d-\d\d) (\d\d:\d\d) UTC)?$")
_SPEAKER = re.compile(r"\*\*([\w ]+)\*\*(?:, step (\d{1,9}))?$")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+-]*)[^`]*$")
_ACTIVE = re.compile(r"[\\`]|<(?=[A-Za-z/!?])|\[(?=\[|[^\]]*(?:\][(:\[]|$))|\](?=[(:])")
_ESCAPED = re.compile(r"\\([\\`<\[\]*_$~#&%=.)+>|-])")


def turn_heading(number: int, date: str) -> str:
    return f"## Turn {number}, {date[:10]} {date[11:16]} UTC"


def speech(speaker: str, text: str, step: int = 0) -> str:
    """Its lists, tables and code stay markdown. It can make no link, image or HTML."""
    lines, fence = [], ""
    for line in text.strip().split("\n"):
        mark = _FENCE.match(line) if "```" in line or "~~~" in line else None
        if mark and not fence:
            fence, line = mark[1], mark[1] + mark[2]
        elif mark and mark[1].startswith(fence):
            fence, line = "", fence
        elif not fence and _ACTIVE.search(line):
            line = _inert(line)
        lines.append(f"> {line}".rstrip())
    return f"**{speaker}**{f', step {step}' if step else ''}\n\n" + "\n".join(lines)


def page_text(notes: SessionNotes, earlier: str | None) -> str:
    """A page that someone has edited keeps its text, and only gains the turns that came since."""
    body = f"\n# {inline(notes.title)}\n\n{notes.conversation}\n"
    turns = list(_TURN.finditer(body))
    fields = {
        "version": FORMAT_VERSION,
        "kind": front_matter.Plain("conversation"),
        "assistant": notes.assistant,
        "session": notes.id,
        **({"parent": notes.parent_id} if notes.parent_id else {}),
        "date": notes.date,
        "files": list(notes.files[:200]),
        "turns": len(turns),
        "digest": digest(body, digits=12),
    }
    if earlier is None or is_as_written(earlier):
        return front_matter.written(fields) + body
    known = re.search(r"(?m)^turns: (\d{1,9})$", earlier)
    if not known or int(known[1]) >= len(turns):
        return earlier
    return f"{earlier.replace(known[0], f'turns: {len(turns)}', 1).rstrip()}\n\n{body[turns[int(known[1])].start() :]}"


def is_as_written(text: str) -> bool:
    front, body = split_front_matter(text)
    return f'\ndigest: "{digest(body, digits=12)}"\n' in (front or "")


def from_line(page: str, line: int) -> str:
    """With the speaker's name if it is just above, and never from the middle of a code block."""
    lines = page.split("\n")
    start = top = min(line, len(lines)) - 1
    while top and lines[top - 1].startswith(">"):
        top -= 1
    if start == top > 1 and _SPEAKER.match(lines[top - 2]):
        start -= 2
    fences = [one for one in lines[top:start] if one.startswith(("> ```", "> ~~~"))]
    return "\n".join(fences[-1:] * (len(fences) % 2) + lines[start:])


class Said(NamedTuple):
    line: int
    turn: int
    date: str
    step: int
    speaker: str
    opens: bool
    """It is the speaker's first line."""
    follows_gap: bool
    text: str


def lines_said(page: str) -> Iterator[Said]:
    """As plain text, without our headings."""
    start = len(page) - len(split_front_matter(page)[1])
    turn, date, step, speaker, opens, follows_gap = 0, "", 0, "", False, False
    for number, line in enumerate(page[start:].split("\n"), page.count("\n", 0, start) + 1):
        if line.startswith("## ") and (heading := _TURN.match(line)):
            turn, date = turn + 1, f"{heading[2]}T{heading[3]}:00Z" if heading[2] else date
        elif line.startswith("**") and (named := _SPEAKER.match(line)):
            speaker, step, opens = named[1], int(named[2] or step), True
        elif (text := _plain(line)) and not line.startswith("# "):
            speaker = speaker if line.startswith(">") else ""
            yield Said(number, turn, date, step, speaker, opens, follows_gap or text[0] == "#", text)
            opens = follows_gap = False
        else:
            follows_gap = True


def passages(page: str, title: str, date: str) -> Iterator[Passage]:
    """None spans two turns. Each carries the request that it answers, which often names what it does not."""
    for _, group in groupby(lines_said(page), lambda said: said.turn):
        turn = list(group)
        request = " ".join(said.text for said in turn[:20] if said.speaker == USER)[:_CONTEXT_CHARS]
        lines: list[str] = []
        first = size = 0
        for said in turn:
            for piece in pieces(f"{said.speaker}: {said.text}" if said.opens else said.text):
                is_full = size > _PASSAGE_CHARS * (0.6 if said.opens else 1 if said.follows_gap else 1.4)
                if is_full or size + len(piece) > 2 * _PASSAGE_CHARS:
                    yield Passage(first, said.date or date, f"{title} {request}", "\n".join(lines))
                    lines, size = [], 0
                first = first if lines else said.line
                lines.append(piece)
                size += len(piece) + 1
        yield Passage(first, turn[0].date or date, f"{title} {request}", "\n".join(lines))


def pieces(line: str) -> list[str]:
    if len(line) <= _PASSAGE_CHARS:
        return [line]
    return re.findall(rf".{{1,{_PASSAGE_CHARS}}}(?: |$)|.{{{_PASSAGE_CHARS}}}", line)


def _plain(line: str) -> str:
    line = line.removeprefix(">").strip()
    return _ESCAPED.sub(r"\1", line) if "\\" in line else line


def _inert(line: str) -> str:
    parts, position = [], 0
    for span in CODE_SPAN.finditer(line):
        parts += [_ACTIVE.sub(r"\\\g<0>", line[position : span.start()]), span[0]]
        position = span.end()
    return "".join(parts) + _ACTIVE.sub(r"\\\g<0>", line[position:])
