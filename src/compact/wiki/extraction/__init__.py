"""Findings from the structure of a session, with no model. Few good findings beat many."""

from collections.abc import Iterable

from msgspec.structs import replace

from compact.wiki.claims import claim_of
from compact.wiki.extraction import (
    commands,
    commits,
    diagnoses,
    explanations,
    fixes,
    plans,
    questions,
    rules,
    setbacks,
    summaries,
)
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.findings import Finding

_RETOLD_SHARE = 0.55
_RETOLD_SHARE_AT_ONCE = 0.25
_STEPS_AT_ONCE = 3
_NEAR_STEPS = 12
_MOST_FILES = 3
_MOST_COMPARED = 100


def extract(dialogue: Dialogue, lessons: Iterable[summaries.Lesson] = ()) -> list[Finding]:
    """`lessons` are what the agent noted through a policy's tools."""
    runs = dialogue.runs
    told = [*summaries.from_lessons(dialogue, lessons), *commits.findings(dialogue), *fixes.findings(dialogue, runs)]
    if dialogue.history.session.parent_id:
        # A subagent has no user, and what it reports comes up again in its parent.
        return _each_once(told)
    told += summaries.from_native(dialogue)
    for finder in (plans, diagnoses, questions, setbacks, explanations):
        told += finder.findings(dialogue)
    placed = (_with_files(dialogue, finding) for finding in _each_once(told))
    return [*rules.findings(dialogue), *placed, *commands.findings(dialogue, runs)]


def _with_files(dialogue: Dialogue, finding: Finding) -> Finding:
    """The files that were changed around it say which part of the code it is about."""
    index = finding.source.step - 1
    near = dialogue.changes_in(index - _NEAR_STEPS, index)[::-1] or dialogue.changes_in(index, index + _NEAR_STEPS)
    files = dict.fromkeys(path for change in near for path in change.paths if path[0] not in "/~")
    named = [path for path in dialogue.changed_files if path.rpartition("/")[2] in finding.statement]
    is_near = finding.source.evidence == "agent-claimed"
    return replace(finding, terms=tuple(dict.fromkeys((*finding.terms, *(named or [*files] * is_near)[:_MOST_FILES]))))


def _each_once(findings: Iterable[Finding]) -> list[Finding]:
    """A session tells one lesson several times: while working, in the commit, at the end. The first given stays."""
    kept: list[tuple[Finding, frozenset[str]]] = []
    for finding in findings:
        words = claim_of(finding.gist or f"{finding.title} {finding.statement}").words
        if all(
            len(words & other) < _retold_share(finding, earlier) * max(min(len(words), len(other)), 12)
            for earlier, other in kept[-_MOST_COMPARED:]
        ):
            kept.append((finding, words))
    return [finding for finding, _ in kept]


def _retold_share(one: Finding, other: Finding) -> float:
    """An answer that follows a commit tells the same cure in other words."""
    is_at_once = 0 < abs(one.source.step - other.source.step) <= _STEPS_AT_ONCE
    return _RETOLD_SHARE_AT_ONCE if is_at_once and one.label == other.label == "fix" else _RETOLD_SHARE
