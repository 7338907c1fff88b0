"""What the wiki holds: findings on their way in, and pages as they are on disk."""

from datetime import UTC, datetime
from typing import Literal, get_args

from msgspec import Struct

Label = Literal["rule", "decision", "fix", "dead-end", "fact", "command", "question", "suggestion"]
Evidence = Literal["user-stated", "observed", "agent-claimed", "model-summarised"]
"""Strongest first."""

SUGGESTION: Label = "suggestion"
"""What could be a rule, until the user accepts or rejects it."""
CONVERSATION = "conversation"
CONVERSATIONS = "conversations"
"""The folder."""
LABELS: tuple[Label, ...] = tuple(label for label in get_args(Label) if label != SUGGESTION)
SEARCH_LABELS = (*LABELS, SUGGESTION, CONVERSATION)
EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)
STATUSES = ("active", "superseded", "contested")
FORMAT_VERSION = 1
EXTRACTION_VERSION = 4
"""Sessions are read again when this changes."""


class Source(Struct, frozen=True, kw_only=True, omit_defaults=True):
    evidence: str = ""
    date: str = ""
    """ISO 8601, in UTC."""
    assistant: str = ""
    session: str = ""
    """Empty for a finding that was added directly."""
    step: int = 0
    """Counted from 1. Zero is what came before the first call."""
    step_id: str = ""
    branch: str = ""
    quote: str = ""


class Finding(Struct, frozen=True, kw_only=True):
    label: Label
    statement: str
    """Plain text. Only `code spans` and blank lines between paragraphs count as markup."""
    source: Source
    title: str = ""
    """Unset, the start of the statement."""
    terms: tuple[str, ...] = ()
    """Besides those that the statement itself shows."""
    gist: str = ""
    """What two findings share if they are the same lesson. Unset, the statement."""
    corrects: bool = False
    """A suggestion that becomes a rule if it is said in another session too."""


class EpochOutline(Struct, frozen=True):
    first_step: int
    last_step: int
    peak_tokens: int
    opened_by: str


class SessionNotes(Struct, frozen=True, kw_only=True):
    """All that the wiki takes from one session. Its text is redacted."""

    assistant: str
    id: str
    parent_id: str
    branch: str
    title: str
    date: str
    """Of its last call."""
    epochs: tuple[EpochOutline, ...]
    findings: tuple[Finding, ...]
    asked: tuple[str, ...]
    outcome: str
    published: tuple[str, ...]
    """Commits and pull requests."""
    files: tuple[str, ...]
    left_open: tuple[str, ...]
    removed: dict[str, str]
    """The definitions and files that it took out of the code, each with the date."""
    conversation: str


class Page(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Any markdown file. Its fields are as its author left them, and so may be empty."""

    path: str
    """From the top of the wiki, with forward slashes."""
    title: str
    id: str = ""
    kind: str = ""
    """`index`, `topic`, `session`, `conversation` or `glossary` for the pages that we keep around the findings."""
    label: str = ""
    evidence: str = ""
    status: str = "active"
    date: str = ""
    """Of its newest source."""
    statement: str = ""
    terms: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    superseded_by: tuple[str, ...] = ()
    contested_by: tuple[str, ...] = ()
    problem: str = ""
    """Why we leave this file as it is."""
    assistant: str = ""
    session: str = ""
    parent: str = ""
    files: tuple[str, ...] = ()
    left_open: tuple[str, ...] = ()
    """These five are for the page or the conversation of a session."""

    @property
    def is_finding(self) -> bool:
        """Pages that people wrote count too."""
        return not self.kind and self.label != SUGGESTION


class Passage(Struct, frozen=True):
    """A stretch of a page that is searched on its own."""

    line: int
    """Where it starts in the file, counted from 1."""
    date: str
    context: str
    """What it is about: it is searched, but not shown."""
    text: str


class Filter(Struct, frozen=True, kw_only=True):
    label: str = ""
    since: str = ""
    until: str = ""
    """Both ISO 8601, in UTC."""
    assistant: str = ""
    file: str = ""
    """Part of the path of a file that a finding names, or that a session changed."""


class Hit(Struct, frozen=True, kw_only=True):
    page: Page
    score: float
    matched_words: frozenset[str]
    snippet: str
    """One line of plain text."""
    spans: tuple[tuple[int, int], ...]
    """Start and end of each match in the snippet."""
    text: str = ""
    """The finding, or the passage with some of what is around it."""
    line: int = 1
    date: str = ""
    is_weak: bool = False
    """It holds less than half of what was asked for."""


def iso_date(unix_seconds: float) -> str:
    return datetime.fromtimestamp(unix_seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def age_seconds(date: str) -> float | None:
    try:
        then = datetime.fromisoformat(date)
    except ValueError:
        return None
    return max((datetime.now(UTC) - then.replace(tzinfo=then.tzinfo or UTC)).total_seconds(), 0)
