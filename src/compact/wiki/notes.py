"""All that the wiki takes from one session."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from msgspec.structs import replace

from compact.history.steps import History
from compact.wiki.extraction import extract, outcome, record
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.extraction.summaries import Lesson
from compact.wiki.findings import EpochOutline, Finding, SessionNotes, iso_date
from compact.wiki.markup import clip
from compact.wiki.redaction import without


def session_notes(history: History, cuts: Mapping[int, str], lessons: Iterable[Lesson] = ()) -> SessionNotes:
    """`cuts` says what opened each epoch after the first, by the index of its first step."""
    session, dialogue = history.session, Dialogue(history)
    dialogue.note_secrets_of_tools()
    conversation = record.conversation(dialogue)
    findings = extract(dialogue, lessons)
    asked, published = outcome.requests(dialogue), outcome.published(dialogue)

    def clean(text: str) -> str:
        """A secret that was named anywhere in the session goes everywhere in it."""
        return without(text, dialogue.secrets)

    def cleaned(finding: Finding) -> Finding:
        source = replace(finding.source, quote=clean(finding.source.quote))
        texts = {name: clean(getattr(finding, name)) for name in ("title", "statement", "gist")}
        return replace(finding, source=source, terms=tuple(map(clean, finding.terms)), **texts)

    return SessionNotes(
        assistant=session.assistant,
        id=clip(session.id, 200),
        parent_id=clip(session.parent_id, 200),
        branch=clip(session.branch, 200),
        title=clean(outcome.title(dialogue, asked, published)),
        date=iso_date(max((step.at for step in history.steps), default=0) or session.active_at),
        epochs=_epochs(history, cuts),
        findings=tuple(map(cleaned, findings)),
        asked=tuple(map(clean, asked)),
        outcome=clean(outcome.last_word(dialogue)),
        published=tuple(map(clean, published)),
        files=tuple(clean(file) for file in dialogue.changed_files if len(file) > 1),
        left_open=tuple(map(clean, outcome.left_open(dialogue))),
        removed={name: dialogue.date(index) for name, index in outcome.removed(dialogue).items()},
        conversation=clean(conversation),
    )


def _epochs(history: History, cuts: Mapping[int, str]) -> tuple[EpochOutline, ...]:
    steps = history.steps
    starts = sorted({0, *(start for start in cuts if start < len(steps))})
    return tuple(
        EpochOutline(
            start + 1,
            end,
            max((step.usage.prompt_tokens for step in steps[start:end] if step.usage), default=0),
            cuts.get(start, ""),
        )
        for start, end in pairwise([*starts, len(steps)])
    )
