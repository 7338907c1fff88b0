"""A page for each part of the code and each subject that findings share: its state now, then how it came about."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from msgspec import Struct

from compact.history.refs import digest
from compact.wiki.findings import Page
from compact.wiki.listings import Listing
from compact.wiki.markup import code, inline, link, shortened
from compact.wiki.overview import INDEX, TOPICS, doubt, finding_item, front, newest_first, session_item
from compact.wiki.terms import PATH, SYMBOL
from compact.wiki.writer import relative
from compact.wording import counted

_MOST_TOPICS = 100
_MOST_STATEMENTS = 6
_MOST_EVENTS = 100
_MOST_SESSIONS = 10
_FEWEST_FOR_A_SUBJECT = 3
_GIST_CHARS = 300
_WORKING = "Building and testing"


class Topic(Struct, frozen=True):
    name: str
    findings: list[Page]
    sessions: list[Page]
    """Both newest first."""

    @property
    def path(self) -> str:
        return f"topics/{'-'.join(re.findall(r'[a-z0-9]+', self.name.lower()))[-50:]}-{digest(self.name, digits=4)}.md"

    @property
    def title(self) -> str:
        return self.name if self.name == _WORKING else code(self.name)

    def item(self, from_path: str) -> str:
        sizes = (counted(len(self.findings), "finding"), counted(len(self.sessions), "session"))
        return f"- {link(self.title, relative(from_path, self.path))}: {', '.join(s for s in sizes if s[0] != '0')}"


def topics_in(pages: Sequence[Page]) -> list[Topic]:
    """The largest first. One that has just the findings of another is left out."""
    findings, sessions = defaultdict[str, list[Page]](list), defaultdict[str, list[Page]](list)
    subjects: set[str] = set()
    spellings: dict[str, str] = {}
    for page in newest_first(pages):
        if page.kind == "session":
            for part in _parts(page.files):
                sessions[part].append(page)
        elif page.is_finding:
            named = {term.removesuffix("()") for term in page.terms if SYMBOL.fullmatch(term.removesuffix("()"))}
            # `--all-refs` and `AllRefs` are one subject.
            named = {spellings.setdefault(re.sub(r"[\W_]", "", name.lower()), name) for name in sorted(named)}
            subjects |= named
            for name in [_WORKING] if page.label == "command" else _parts(page.terms) | named:
                findings[name].append(page)
    # A finding may give only the end of a path.
    for name in [name for name in findings if name.endswith("/") and name not in sessions]:
        if len(whole := [part for part in sessions if part.endswith(f"/{name}")]) == 1:
            findings[whole[0]] = newest_first({*findings[whole[0]], *findings.pop(name)})
    topics: dict[object, Topic] = {}
    for name in sorted({*findings, *sessions}, key=lambda name: (name in subjects, -len(sessions[name]), name)):
        topic = Topic(name, findings[name], sessions[name])
        if len(topic.findings) >= (_FEWEST_FOR_A_SUBJECT if name in subjects else 1) or len(topic.sessions) > 1:
            topics.setdefault(frozenset(page.path for page in topic.findings or topic.sessions), topic)
    return sorted(topics.values(), key=lambda one: (-2 * len(one.findings) - len(one.sessions), one.name))[
        :_MOST_TOPICS
    ]


def topic_listings(topics: Sequence[Topic], pages: Sequence[Page], prose: Mapping[str, list[str]]) -> list[Listing]:
    """`prose` is what a model wrote, by the topic's path. The last listing is that of all topics."""
    by_name = {name: page for page in pages for name in (page.id, page.path)}
    under: dict[str, list[Topic]] = defaultdict(list)
    for topic in topics:
        for page in topic.findings:
            under[page.path].append(topic)
    listings = []
    for topic in topics:
        shared = Counter(other.name for page in topic.findings for other in under[page.path] if other is not topic)
        related = [other for other in topics if other.name in dict(shared.most_common(5))]
        listings.append(_listing(topic, related, by_name, prose.get(topic.path, [])))
    rest = newest_first(page for page in pages if page.is_finding and page.path not in under)
    sections = {
        "": ["# Topics", *(topic.item(TOPICS) for topic in sorted(topics, key=lambda topic: topic.name.lower()))],
        "Findings under no topic": [finding_item(TOPICS, page) for page in rest],
    }
    return [*listings, Listing(TOPICS, front("index"), sections)]


def _listing(topic: Topic, related: list[Topic], by_name: Mapping[str, Page], prose: list[str]) -> Listing:
    def to(page: Page, text: str = "") -> str:
        return link(text or page.title, relative(topic.path, page.path))

    def rivals(names: Iterable[str]) -> str:
        return ", ".join(to(by_name[name]) for name in names if name in by_name)

    active = [page for page in topic.findings if page.status == "active"]
    standing = [page for page in active if page.label in ("rule", "command", "decision", "fact")][:_MOST_STATEMENTS]
    state = [f"Last changed on {page.date[:10]}, in {to(page)}." for page in topic.sessions[:1]] + prose
    for page in () if prose else standing or [page for page in active if page.label == "fix"][:1]:
        state.append(f"- {_gist(page)} ({to(page, page.date[:10] or 'undated')})")
    events = []
    for page in reversed(topic.findings[:_MOST_EVENTS]):
        if page.label in ("decision", "fix", "dead-end") or page.status == "superseded":
            after = f"; see {later}" if (later := rivals(page.superseded_by)) else ""
            unchecked = " †" * (page.evidence in ("agent-claimed", "model-summarised"))
            events.append(f"- {page.date[:10]}, {inline(page.label)}: {to(page)}{unchecked}{doubt(page)}{after}")
    unchecked = "† Never checked: the agent said so, and no command's result shows it."
    sections = {
        "": [f"# {inline(topic.title)}"],
        "Current state": state,
        "History": events + [unchecked] * any(") †" in event for event in events),
        "Disputed": [
            f"- {to(page)}, against {rivals(page.contested_by)}"
            for page in topic.findings
            if page.status == "contested"
        ],
        "Open questions": [f"- {to(page)}" for page in active if page.label == "question"],
        "More findings": [
            finding_item(topic.path, page)
            for page in active[:_MOST_EVENTS]
            if page.label not in ("decision", "fix", "dead-end", "question") and (prose or page not in standing)
        ],
        "Sessions": [session_item(topic.path, page) for page in topic.sessions[:_MOST_SESSIONS]],
        "See also": [*(other.item(topic.path) for other in related), f"- {link('Overview', f'../{INDEX}')}"],
    }
    return Listing(topic.path, front("topic"), sections)


def _gist(page: Page) -> str:
    if page.label in ("rule", "command", "fact"):
        return inline(shortened(page.statement.partition("\n")[0], _GIST_CHARS))
    # The first paragraph often says what the title does, and only the next one gives the reason or the cure.
    title = set(re.findall(r"\w+", page.title))
    said = next((one for one in page.statement.split("\n\n") if len(set(re.findall(r"\w+", one)) - title) > 3), "")
    lead = f"**{'Fixed: ' * (page.label == 'fix')}{inline(page.title)}.**"
    return f"{lead} {inline(shortened(said, _GIST_CHARS))}".strip()


def _parts(terms: Iterable[str]) -> set[str]:
    """The folders of the files that are named. Tests and notes belong with the code that they are about."""
    paths = (PurePosixPath(term) for term in terms if "/" in term and term[0] not in "/~." and PATH.fullmatch(term))
    folders = {f"{path.parent}/" for path in paths}
    return {folder for folder in folders if not re.search(r"(?:^|/)_*(?:tests?|specs?|docs)_*/", folder)}
