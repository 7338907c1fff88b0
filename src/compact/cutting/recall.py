"""Turns a ref back into the text that it stands for, and searches everything that a session ever held."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from compact.assistants import proxied
from compact.errors import CompactError
from compact.files import file_holds
from compact.history.refs import Stub, message_texts, pictures_in, pictures_of, resolve, run_stub, text_stub, texts_of
from compact.history.sessions import Session
from compact.history.steps import History
from compact.workspace import Workspace, history_of

_REF = re.compile(r"[0-9a-f]{10}")
_LINE_CHARS = 300


class Match(Struct, frozen=True):
    ref: str
    """Of the whole text."""
    step: int
    """Counted from 1; 0 is the opening."""
    label: str
    line_number: int
    line: str


def recall(workspace: Workspace, ref: str) -> str:
    """The exact text, as the model once saw it. For an image, its URL as a `Picture`."""
    if not (found := _REF.search(ref.lower())):
        raise CompactError(f"{ref!r} is not a ref. A ref is ten letters and digits, as a stub shows them.")
    ref, failure = found[0], None
    for session, stub in workspace.ledger.cuts.stubs(ref):
        try:
            texts = (resolve(history, stub) for history in _histories(workspace, session, stub))
            if (text := next((text for text in texts if text is not None), None)) is not None:
                return text
        except CompactError as error:
            failure = error
    if (text := _recall_from_transcripts(workspace, ref)) is not None:
        return text
    raise failure or CompactError(f"No text has the ref {ref}. Try: compact recall --grep TEXT SESSION")


def grep(workspace: Workspace, session: Session, text: str) -> list[Match]:
    """Each line that holds the text, in any letter case. The refs that it gives can be recalled."""
    if not text.strip():
        raise CompactError("Give some text to look for.")
    history = history_of(workspace, session, every_branch=True)
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    matches, stubs = [], []
    for number, step_id, label, whole in _texts(history):
        if lines := list(_matching_lines(pattern, whole)):
            stubs.append(text_stub(step_id, whole))
            matches += [Match(stubs[-1].ref, number, label, *line) for line in lines]
    workspace.ledger.cuts.add_stubs(session, stubs)
    return matches


def _histories(workspace: Workspace, session: Session, stub: Stub) -> Iterator[History]:
    """A run of steps was dropped from one branch, so the present branch is tried first."""
    if proxied.transcript_path(session.id).exists():
        yield proxied.history_through(session, stub.last_step_id or stub.step_id)
    yield history_of(workspace, session)
    yield history_of(workspace, session, every_branch=True)


def _texts(history: History) -> Iterator[tuple[int, str, str, str]]:
    for label, text in message_texts(history.opening):
        yield 0, "", label, text
    for number, step in enumerate(history.steps, history.number_of(0)):
        for label, text in texts_of(step):
            yield number, step.id, label, text


def _matching_lines(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, str]]:
    number, counted_to = 1, 0
    while found := pattern.search(text, counted_to):
        number += text.count("\n", counted_to, found.start())
        start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - _LINE_CHARS // 2)
        end = len(text) if (newline := text.find("\n", found.end())) < 0 else newline
        yield number, text[start : min(end, found.end() + _LINE_CHARS)]
        number, counted_to = number + text.count("\n", found.start(), end), end


def _recall_from_transcripts(workspace: Workspace, ref: str) -> str | None:
    """A ref is a hash, so it works without the ledger that stored it: the transcript that shows it holds its text."""
    for row in workspace.ledger.sessions.all():
        with suppress(OSError, ValueError, CompactError):
            if file_holds(Path(row.session.path), ref):
                history = history_of(workspace, row.session)
                if stub := next((stub for stub in _possible_stubs(history) if stub.ref == ref), None):
                    return resolve(history, stub)
    return None


def _possible_stubs(history: History) -> Iterator[Stub]:
    for _, step_id, _, text in _texts(history):
        yield text_stub(step_id, text)
    yield from (text_stub("", url) for url in pictures_of(history.opening))
    yield from (text_stub(step.id, url) for step in history.steps for url in pictures_in(step))
    for last in range(max((compaction.first_kept for compaction in history.compactions), default=0)):
        for first in range(last + 1):
            yield run_stub(history, first, last)
