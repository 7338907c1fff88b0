"""From what a user types to a session, and from a session to its history."""

import os
from pathlib import Path

from compact.assistants import adapter_named, adapters, proxied
from compact.assistants.base import Cursor
from compact.engine.intake import Source, catch_up
from compact.engine.state import Engine
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History

_HEAD_BYTES = 256 * 1024


def find_session(engine: Engine, text: str, assistant: str | None = None) -> Session:
    """By id, unique prefix, transcript's path or `last`, after catching up with the disk."""
    if path := transcript_path(text):
        return take_in(engine, source_at(path))
    catch_up(engine)
    text = text.strip()
    if text.lower() == "last":
        rows = engine.ledger.sessions.all()
        found = [r.session for r in rows if not r.session.parent_id and assistant in (None, r.session.assistant)][:1]
    else:
        found = [s for s in engine.ledger.sessions.starting_with(text) if text and assistant in (None, s.assistant)]
        found = [session for session in found if session.id == text] or found
    if not found:
        raise CompactError(f"No session matches {text!r}. `compact report` lists the sessions that were found.")
    if len(found) > 1:
        examples = ", ".join(session.id for session in found[:4])
        raise CompactError(f"{text!r} matches {len(found)} sessions, such as {examples}. Type more of the id.")
    return found[0]


def transcript_path(text: str) -> Path | None:
    """The file that this text names; None if it does not look like a path."""
    if os.sep not in text and not text.endswith((".jsonl", ".json", ".db", ".zst")):
        return None
    path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111 - links stay as the watcher sees them
    if not path.is_file():
        raise CompactError(f"There is no file {path}.")
    return path


def source_at(path: Path) -> Source:
    """Works out whose transcript a file is: by where it lies, or else by its first bytes."""
    for adapter in adapters():
        if adapter.is_transcript(str(path)) and any(path.is_relative_to(root) for root in adapter.roots()):
            return Source(adapter.name, str(path))
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise CompactError(f"Cannot read {path}: {error.strerror}.") from error
    if not (name := next((adapter.name for adapter in adapters() if adapter.recognises(head)), None)):
        hint = " It looks like UTF-16; transcripts are UTF-8." if head[:2] in (b"\xff\xfe", b"\xfe\xff") else ""
        raise CompactError(f"{path} is not a transcript of any assistant that compact knows.{hint}")
    return Source(name, str(path))


def take_in(engine: Engine, source: Source) -> Session:
    """Catches up with one file, wherever it lies, and gives its main session."""
    catch_up(engine, [source])
    held = engine.ledger.sessions.held_by(source.path)
    return _main_session(held, source) if held else session_in(source)


def session_in(source: Source) -> Session:
    """The main session of a file, leaving the ledger alone."""
    return _main_session(adapter_named(source.assistant).scan(Path(source.path), Cursor()).sessions, source)


def history_of(engine: Engine, session: Session, *, every_branch: bool = False) -> History:
    if not session.version and (row := engine.ledger.sessions.row(session)):
        session = row.session
    if not session.path and proxied.transcript_path(session.id).exists():
        return proxied.ADAPTER.read(session, every_branch=every_branch)
    try:
        return adapter_named(session.assistant).read(session, every_branch=every_branch)
    except FileNotFoundError as error:
        raise CompactError(f"The transcript of session {session.id} is gone: {session.path}") from error
    except OSError as error:
        raise CompactError(f"Cannot read {session.path}: {error.strerror}.") from error


def _main_session(sessions: list[Session], source: Source) -> Session:
    if not sessions:
        raise CompactError(f"{source.path} holds no conversation.")
    return max(sessions, key=lambda session: (not session.parent_id, bool(session.path), session.active_at))
