"""The index, which is the project at a glance, and the pages about sessions."""

from collections.abc import Iterable, Sequence

from compact.wiki import front_matter, glossary
from compact.wiki.findings import FORMAT_VERSION, SUGGESTION, Page, SessionNotes
from compact.wiki.listings import FILES, LEFT_OPEN, OUTCOME, Listing
from compact.wiki.markup import code, inline, link
from compact.wiki.writer import conversation_path, relative, session_path
from compact.wording import counted

INDEX, TOPICS, SESSIONS = "index.md", "topics.md", "sessions.md"
_HEADINGS = {
    "rule": "Rules",
    "question": "Open questions",
    "command": "Commands",
    "decision": "Decisions",
    "fix": "Fixes",
    "dead-end": "Dead ends",
    "fact": "Facts",
}
_MOST_RULES = 40
_MOST_ITEMS = 8
_MOST_TOPICS = 15
_MOST_FILES = 25


def index_listing(pages: Sequence[Page], topics: Sequence[str]) -> Listing:
    """`topics` are list items, the largest topic first."""
    sessions = newest_first(page for page in pages if page.kind == "session")
    current = newest_first(page for page in pages if page.is_finding and page.status != "superseded")
    sizes = f"{counted(len(current), 'finding')} from {counted(len(sessions), 'session')}"
    span = " to ".join(dict.fromkeys(page.date[:10] for page in (*sessions[-1:], *sessions[:1])))
    sections = {"": ["# Overview", f"{sizes}, {span}." if span else f"{sizes}."]}
    if waiting := sum(page.label == SUGGESTION for page in pages):
        sections[""].append(f"{counted(waiting, 'suggested rule')} to look at: `compact wiki review`")
    for last in sessions[:1]:
        opening = f"The last session, on {last.date[:10]}: {link(last.title, last.path)}."
        sections["Where things stand"] = [f"{opening} {inline(last.statement)}".strip()]
        sections["Where things stand"] += [f"- Left open: {inline(item)}" for item in last.left_open]
    for label, heading in _HEADINGS.items():
        found = [page for page in current if page.label == label]
        most = _MOST_RULES if label == "rule" else _MOST_ITEMS
        sections[heading] = [f"- {link(page.title, page.path)}{doubt(page)}" for page in found[:most]]
        sections[heading] += [f"- {len(found) - most:,} more: `compact wiki list --label {label}`"] * (
            len(found) > most
        )
        if label == "command":
            sections["Topics"] = list(topics[:_MOST_TOPICS])
    others = [page for page in current if page.label not in _HEADINGS]
    sections["Other pages"] = [f"- {link(page.title, page.path)}" for page in others[:_MOST_RULES]]
    sections["Recent sessions"] = [session_item(INDEX, page) for page in sessions[:_MOST_ITEMS]]
    more = (("All topics", TOPICS), ("All sessions", SESSIONS), ("Glossary", glossary.PATH))
    sections["See also"] = [f"- {link(*pair)}" for pair in more]
    return Listing(INDEX, front("index"), sections)


def sessions_listing(pages: Sequence[Page]) -> Listing:
    sections = {"": ["# Sessions"]}
    for page in newest_first(page for page in pages if page.kind == "session"):
        sections.setdefault(page.date[:7] or "Undated", []).append(session_item(SESSIONS, page))
    return Listing(SESSIONS, front("index"), sections)


def session_listing(notes: SessionNotes, found: Iterable[Page], *, has_conversation: bool) -> Listing:
    path = session_path(notes.assistant, notes.id)
    facts = [notes.date[:10], inline(notes.assistant), counted(notes.epochs[-1].last_step, "step")]
    facts += [f"branch {code(notes.branch)}"] * bool(notes.branch)
    facts += [link("the whole conversation", f"../{conversation_path(notes.assistant, notes.id)}")] * has_conversation
    more_files = [f"- {len(notes.files) - _MOST_FILES} more"] * (len(notes.files) > _MOST_FILES)
    sections = {
        "": [f"# {inline(notes.title)}", " · ".join(facts)],
        "Asked": [f"- {inline(request)}" for request in notes.asked],
        OUTCOME: [inline(notes.outcome)] * bool(notes.outcome) + [f"- {inline(line)}" for line in notes.published],
        LEFT_OPEN: [f"- {inline(item)}" for item in notes.left_open],
        "Findings": [finding_item(path, page) for page in found if page.is_finding],
        FILES: [f"- {code(file)}" for file in notes.files[:_MOST_FILES]] + more_files,
        "Epochs": [],
    }
    for number, epoch in enumerate(notes.epochs if len(notes.epochs) > 1 else (), 1):
        size = f"up to {epoch.peak_tokens:,} tokens" if epoch.peak_tokens else ""
        about = filter(None, (f"steps {epoch.first_step} to {epoch.last_step}", size, epoch.opened_by))
        sections["Epochs"].append(f"- Epoch {number}: {', '.join(about)}")
    return Listing(path, front("session", assistant=notes.assistant, session=notes.id, date=notes.date), sections)


def front(kind: str, **fields: str) -> str:
    return front_matter.written({"version": FORMAT_VERSION, "kind": front_matter.Plain(kind), **fields})


def newest_first(pages: Iterable[Page]) -> list[Page]:
    return sorted(pages, key=lambda page: (page.date, page.path), reverse=True)


def finding_item(from_path: str, page: Page) -> str:
    return f"- {inline(page.label or 'page')}: {link(page.title, relative(from_path, page.path))}{doubt(page)}"


def session_item(from_path: str, page: Page) -> str:
    return f"- {page.date[:10]} {link(page.title, relative(from_path, page.path))}"


def doubt(page: Page) -> str:
    return {"contested": " (disputed)", "superseded": " (no longer holds)"}.get(page.status, "")
