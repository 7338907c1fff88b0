"""The pages that list findings: by label, by topic and by session. People may edit these too."""

import re
from collections import defaultdict
from itertools import pairwise

from msgspec import Struct

from compact.history.steps import History
from compact.wiki import glossary
from compact.wiki.findings import FORMAT_VERSION, Epoch, Finding, Page, SessionNotes, iso_date
from compact.wiki.markup import clip, code, inline, link, one_line
from compact.wiki.terms import shared_topics, topics_of
from compact.wiki.writer import relative, session_path, with_front_matter

INDEX, TOPICS = "index.md", "topics.md"
_HEADINGS = {
    "rule": "Rules",
    "decision": "Decisions",
    "fix": "Fixes",
    "dead-end": "Dead ends",
    "fact": "Facts",
    "command": "Commands",
    "question": "Open questions",
}


class Listing(Struct, frozen=True):
    path: str
    head: str
    """Front matter and title."""
    sections: dict[str, list[str]]
    """Under each heading, its list items."""

    @property
    def items(self) -> list[tuple[str, str]]:
        return [(heading, item) for heading, items in self.sections.items() for item in items]


def index_listing(pages: list[Page]) -> Listing:
    sections: dict[str, list[str]] = {heading: [] for heading in (*_HEADINGS.values(), "Other pages", "Superseded")}
    for page in sorted(_findings(pages), key=lambda page: page.title.lower()):
        heading = "Superseded" if page.status == "superseded" else _HEADINGS.get(page.label, "Other pages")
        sections[heading].append(_item(INDEX, page))
    sessions = sorted((page for page in pages if page.kind == "session"), key=lambda page: page.date, reverse=True)
    sections["Sessions"] = [f"- {page.date[:10]} {link(page.title, page.path)}" for page in sessions]
    sections["See also"] = [f"- {link('By topic', TOPICS)}", f"- {link('Glossary', glossary.PATH)}"]
    return Listing(INDEX, _head({"kind": "index"}, "Index"), sections)


def topic_listing(pages: list[Page]) -> Listing:
    topics = {page: topics_of(page.terms) for page in _findings(pages) if page.status != "superseded"}
    shared = shared_topics(topics.values())
    sections: dict[str, list[str]] = {code(topic): [] for topic in sorted(shared, key=str.lower)}
    for page in sorted(topics, key=lambda page: page.title.lower()):
        for heading in map(code, topics[page] & shared) if topics[page] & shared else ["Other topics"]:
            sections.setdefault(heading, []).append(_item(TOPICS, page))
    return Listing(TOPICS, _head({"kind": "index"}, "By topic"), sections)


def session_notes(history: History, findings: list[Finding], cuts: dict[int, str]) -> SessionNotes:
    """`cuts` says what opened each epoch after the first, by the index of its first step."""
    session, steps = history.session, history.steps
    starts = sorted({0, *(start for start in cuts if start < len(steps))})
    epochs = tuple(
        Epoch(
            start + 1,
            end,
            max((s.usage.prompt_tokens for s in steps[start:end] if s.usage), default=0),
            cuts.get(start, ""),
        )
        for start, end in pairwise([*starts, len(steps)])
    )
    began = iso_date(next((step.at for step in steps if step.at), session.active_at))
    return SessionNotes(
        session.assistant, clip(session.id, 200), _session_title(history), began, epochs, tuple(findings)
    )


def session_listing(notes: SessionNotes, pages: list[Page]) -> Listing:
    path = session_path(notes.assistant, notes.id)
    steps = [(max(s.step, 1), page) for page in _findings(pages) for s in page.sources if s.session == notes.id]
    steps.sort(key=lambda pair: (pair[0], pair[1].path))
    sections: dict[str, list[str]] = {}
    for number, epoch in enumerate(notes.epochs, 1):
        size = f"up to {epoch.peak_tokens:,} tokens" if epoch.peak_tokens else ""
        facts = ", ".join(filter(None, (f"Steps {epoch.first_step} to {epoch.last_step}", size, epoch.opened_by)))
        found = (_item(path, page) for step, page in steps if epoch.first_step <= step <= epoch.last_step)
        sections[f"Epoch {number}"] = [f"- {facts}", *dict.fromkeys(found)]
    fields = {"kind": "session", "assistant": notes.assistant, "session": notes.id, "date": notes.date}
    return Listing(path, _head(fields, notes.title), sections)


def merged(text: str | None, earlier: list[tuple[str, str]], listing: Listing) -> str:
    """`text` with our changes since `earlier`, the items that we last listed. Every other line stays as it is."""
    wanted, before = set(listing.items), set(earlier if text else ())
    blocks: list[tuple[str, list[str]]] = [("", [])]
    for line in (text or listing.head).splitlines():
        if line.startswith("## "):
            blocks.append((line[3:].strip(), []))
        elif (blocks[-1][0], line) in wanted or (blocks[-1][0], line) not in before:
            blocks[-1][1].append(line)
    present = {(heading, line) for heading, lines in blocks for line in lines}
    position = 0
    for heading, items in listing.sections.items():
        new = {item for item in items if (heading, item) not in before and (heading, item) not in present}
        found = next((n for n, (other, _) in enumerate(blocks) if other == heading), None)
        if found is None and new:
            blocks.insert(found := position + 1, (heading, [""]))
        if found is not None:
            position = found
            _insert(blocks[found][1], items, new)
    ours = {heading for heading, _ in before}
    kept = [(heading, "\n".join(lines).strip("\n")) for heading, lines in blocks]
    return "\n\n".join(f"## {h}\n\n{body}".rstrip() if h else body for h, body in kept if body or h not in ours) + "\n"


def without_links_to(text: str, path: str) -> str:
    target = re.escape(link("", path)[3:])
    return re.sub(rf"^- .*\]\((?:\.\./)*{target}.*\n?", "", text, flags=re.MULTILINE)


def _insert(lines: list[str], items: list[str], new: set[str]) -> None:
    """Each new item goes after the one before it, or at the top."""
    known, following, anchor = set(lines), defaultdict[str | None, list[str]](list), None
    for item in items:
        if item in new:
            following[anchor].append(item)
        elif item in known:
            anchor = item
    first = next((n for n, line in enumerate(lines) if line.startswith("- ")), len(lines))
    rest = [each for line in lines[first:] for each in (line, *following.pop(line, ()))]
    lines[first:] = following[None] + rest


def _findings(pages: list[Page]) -> list[Page]:
    return [page for page in pages if not page.kind and page.path not in (INDEX, TOPICS)]


def _item(from_path: str, page: Page) -> str:
    label = f"{inline(page.label)}: " if page.label and from_path != INDEX else ""
    return f"- {label}{link(page.title, relative(from_path, page.path))}{' (contested)' * (page.status == 'contested')}"


def _head(fields: dict[str, str], title: str) -> str:
    return with_front_matter({"version": FORMAT_VERSION, **fields}, f"\n# {inline(title)}\n")


def _session_title(history: History) -> str:
    """A title that only repeats the first request is left out: the user may want those words forgotten."""
    session, request = history.session, history.first_request
    start = one_line(session.title)[:20]
    is_own = start and not (request and start in one_line(request.text))
    return clip(session.title, 100) if is_own else f"{session.assistant} session {session.id[:8]}"
