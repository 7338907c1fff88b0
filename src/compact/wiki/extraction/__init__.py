"""Findings from the structure of a session, with no model. Few good findings beat many."""

from collections.abc import Iterable

from compact.history.steps import History
from compact.wiki.claims import claim_of
from compact.wiki.extraction import (
    commands,
    commits,
    diagnoses,
    explanations,
    fixes,
    notes,
    questions,
    rules,
    setbacks,
    stances,
    summaries,
)
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.extraction.runs import runs_of
from compact.wiki.findings import Finding

_RETOLD_SHARE = 0.55


def extract(history: History, lessons: Iterable[summaries.Lesson] = ()) -> list[Finding]:
    """`lessons` are those of the session's `complete_focus` calls."""
    reading = Dialogue(history)
    runs = runs_of(reading)
    told = [*summaries.from_focus(reading, lessons), *commits.findings(reading), *fixes.findings(reading, runs)]
    if history.session.parent_id:
        # A subagent has no user, and what it reports comes up again in its parent.
        return _each_once(told)
    told += [*summaries.from_native(reading), *notes.findings(reading)]
    told += [
        *diagnoses.findings(reading),
        *questions.findings(reading),
        *setbacks.findings(reading),
        *explanations.findings(reading),
    ]
    return [*rules.findings(reading), *stances.findings(reading), *_each_once(told), *commands.findings(reading, runs)]


def _each_once(findings: Iterable[Finding]) -> list[Finding]:
    """A session tells one lesson several times: while working, in the commit, at the end. The first given stays."""
    kept: list[tuple[Finding, frozenset[str]]] = []
    for finding in findings:
        words = claim_of(finding.gist or f"{finding.title} {finding.statement}").words
        if all(len(words & other) < _RETOLD_SHARE * max(min(len(words), len(other)), 12) for _, other in kept):
            kept.append((finding, words))
    return [finding for finding, _ in kept]
