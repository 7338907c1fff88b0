"""What the wiki holds: findings on their way in, and pages as they are on disk."""

from datetime import UTC, datetime
from typing import Literal, get_args

from msgspec import Struct

Label = Literal["rule", "decision", "fix", "dead-end", "fact", "command", "question"]
Evidence = Literal["user-stated", "observed", "agent-claimed", "model-summarised"]
"""Strongest first."""

LABELS: tuple[Label, ...] = get_args(Label)
EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)
STATUSES = ("active", "superseded", "contested")
FORMAT_VERSION = 1
EXTRACTION_VERSION = 3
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


class Epoch(Struct, frozen=True):
    first_step: int
    last_step: int
    peak_tokens: int
    opened_by: str


class SessionNotes(Struct, frozen=True):
    """All that the wiki takes from one session."""

    assistant: str
    id: str
    title: str
    date: str
    epochs: tuple[Epoch, ...]
    findings: tuple[Finding, ...]


class Page(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Any markdown file. Its fields are as its author left them, and so may be empty."""

    path: str
    """From the top of the wiki, with forward slashes."""
    title: str
    id: str = ""
    kind: str = ""
    """`index`, `session` or `glossary` for the pages that we keep around the findings."""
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

    @property
    def tier(self) -> int:
        """In results, however well they match: findings, then the pages around them, then what was superseded."""
        return 2 if self.status == "superseded" else 1 if self.kind else 0


class Hit(Struct, frozen=True, kw_only=True):
    page: Page
    score: float
    matched_words: frozenset[str]
    snippet: str
    """One line of plain text."""
    spans: tuple[tuple[int, int], ...]
    """Start and end of each match in the snippet."""


def iso_date(unix_seconds: float) -> str:
    return datetime.fromtimestamp(unix_seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def age_seconds(date: str) -> float | None:
    try:
        then = datetime.fromisoformat(date)
    except ValueError:
        return None
    return max((datetime.now(UTC) - then.replace(tzinfo=then.tzinfo or UTC)).total_seconds(), 0)
