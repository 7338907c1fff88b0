"""From what a user types to a session, and from a session to its history."""

import os
from contextlib import suppress
from pathlib import Path

from compact.assistants import adapter_named, adapters
from compact.assistants.base import Cursor
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.locations import project_root
from compact.sessions.intake import Source, catch_up, find_sources
from compact.workspace import Workspace

_HEAD_BYTES = 256 * 1024


def find_session(workspace: Workspace, text: str, assistant: str | None = None) -> Session:
    """By id, unique prefix, transcript's path, `last` or `here`, after catching up with the disk."""
    if path := transcript_path(text):
        return take_in(workspace, source_at(path))
    catch_up(workspace)
    text = text.strip()
    if text.lower() == "here":
        if session := newest_in_project(workspace, str(Path.cwd()), assistant):
            return session
        raise CompactError(f"No session was found in {project_root(Path.cwd())}. `last` is the newest of any project.")
    if text.lower() == "last":
        rows = workspace.ledger.sessions.all()
        found = [r.session for r in rows if not r.session.parent_id and assistant in (None, r.session.assistant)][:1]
    else:
        found = [s for s in workspace.ledger.sessions.starting_with(text) if text and assistant in (None, s.assistant)]
        found = [session for session in found if session.id == text] or found
    if not found:
        raise CompactError(f"No session matches {text!r}. `compact report` lists the sessions that were found.")
    if len(found) > 1:
        examples = ", ".join(session.id for session in found[:4])
        raise CompactError(f"{text!r} matches {len(found)} sessions, such as {examples}. Type more of the id.")
    return found[0]


def newest_in_project(workspace: Workspace, cwd: str, assistant: str | None = None) -> Session | None:
    sessions = (row.session for row in workspace.ledger.sessions.all())
    return next(
        (s for s in sessions if not s.parent_id and assistant in (None, s.assistant) and is_in_project(s, cwd)), None
    )


def is_in_project(session: Session, cwd: str) -> bool:
    return bool(session.cwd) and project_root(Path(session.cwd).resolve()) == project_root(Path(cwd).resolve())


def find_text(workspace: Workspace, ref: str) -> str:
    """What a ref stands for. Only one that the ledger does not know is worth catching up with the disk for."""
    from compact.cutting.recall import recall

    with suppress(CompactError):
        return recall(workspace, ref)
    catch_up(workspace)
    return recall(workspace, ref)


def transcript_path(text: str) -> Path | None:
    """The file that this text names; None if it does not look like a path."""
    if os.sep not in text and not text.endswith((".jsonl", ".json", ".db", ".zst")):
        return None
    path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111 - links stay as the watcher sees them
    if path.is_dir():
        raise CompactError(f"{path} is a folder. Name one transcript, or see where `compact doctor` looks for them.")
    if not path.is_file():
        raise CompactError(f"There is no file {path}.")
    return path


def names_outside_file(text: str) -> bool:
    """Whether this is the path of a copy or an export, rather than of a file that an assistant keeps."""
    return (path := transcript_path(text)) is not None and _followed_source(path) is None


def source_at(path: Path) -> Source:
    """Works out whose transcript a file is: by where it lies, or else by its first bytes."""
    if source := _followed_source(path):
        return source
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise CompactError(f"Cannot read {path}: {error.strerror}.") from error
    if not (name := next((adapter.name for adapter in adapters() if adapter.recognises(head)), None)):
        hint = " It looks like UTF-16; transcripts are UTF-8." if head[:2] in (b"\xff\xfe", b"\xfe\xff") else ""
        raise CompactError(f"{path} is not a transcript of any assistant that compact knows.{hint}")
    return Source(name, str(path))


def take_in(workspace: Workspace, source: Source) -> Session:
    """The main session of a file, wherever that lies. Its id goes on naming the file that the assistant resumes."""
    sessions = workspace.ledger.sessions
    # Its subagents, the session that it was forked from, or the original that it is a copy of are in other files.
    catch_up(workspace, find_sources([source.assistant]))
    paths_before = {row.session.id: row.session.path for row in sessions.all()}
    catch_up(workspace, [source])
    held = sessions.held_by(source.path)
    for session in held:
        original = paths_before.get(session.id, source.path)
        if original != source.path and Path(original).is_file() and _followed_source(Path(original)):
            sessions.note_path(session, original)
    return _main_session(held) if held else session_in(source)


def session_in(source: Source) -> Session:
    """The main session of a file, leaving the ledger alone."""
    scan = adapter_named(source.assistant).scan(Path(source.path), Cursor())
    if not scan.sessions:
        cause = " It is damaged, or no longer laid out as its assistant wrote it." if scan.skipped_lines else ""
        raise CompactError(f"{source.path} holds no conversation.{cause}")
    return _main_session(scan.sessions)


def _followed_source(path: Path) -> Source | None:
    """A file in an assistant's own folder, under the name that the watcher knows, whatever links lead to it."""
    for adapter in adapters():
        for root in adapter.roots():
            for form, root_form in ((path, root), (path.resolve(), root.resolve())):
                if form.is_relative_to(root_form) and adapter.is_transcript(
                    name := str(root / form.relative_to(root_form))
                ):
                    return Source(adapter.name, name)
    return None


def _main_session(sessions: list[Session]) -> Session:
    return max(sessions, key=lambda session: (not session.parent_id, bool(session.path), session.active_at))
