"""Finds the subagents that are simulated with a session. Each has a context, and so cuts, of its own."""

import logging
from collections.abc import Iterator
from pathlib import Path

from compact.assistants import adapter_named
from compact.assistants.base import Cursor
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.steps import History
from compact.workspace import Workspace, history_of

log = logging.getLogger(__name__)


def subagent_histories(workspace: Workspace, session: Session) -> Iterator[History]:
    """Of its subagents and theirs that made a call and can still be read."""
    for subagent in _descendants(workspace, session):
        try:
            history = history_of(workspace, subagent, every_branch=True)
        except (CompactError, OSError) as error:
            log.info("Not simulated: %s", error)
            continue
        if history.steps:
            yield history


def _descendants(workspace: Workspace, session: Session) -> list[Session]:
    sessions = workspace.ledger.sessions
    is_known = (row := sessions.row(session)) is not None and row.session.path == session.path
    family = [session, *([] if is_known else _stored_with(session))]
    for member in family:
        ids = {each.id for each in family}
        family += [child.session for child in sessions.children(member) if child.session.id not in ids]
    return family[1:]


def _stored_with(session: Session) -> list[Session]:
    """For a file that the ledger does not know: those in it, and in the folder of its name."""
    adapter, path = adapter_named(session.assistant), Path(session.path)
    files = [path, *(file for file in sorted(path.with_suffix("").rglob("*")) if adapter.is_transcript(str(file)))]
    found = (each for file in files if file.is_file() for each in adapter.scan(file, Cursor()).sessions)
    return list({each.id: each for each in found if each.parent_id == session.id and each.path}.values())
