"""Takes the cut in force back. Turns made since stay."""

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.cutting import inbox, lifecycle
from compact.cutting.evidence import proxy_cuts_in_force
from compact.cutting.situations import cut_in_force, load_context
from compact.errors import CannotCut
from compact.files import replace_file
from compact.history.sessions import Session
from compact.history.steps import History
from compact.ledger.cuts import CutRecord
from compact.locations import undo_file
from compact.workspace import Workspace, history_of

IN_SESSION = "taken back in the session"
"""Starts the note of a cut that is undone in the ledger first."""


def undo_cut(workspace: Workspace, session: Session) -> CutRecord:
    """Plugins and the proxy find the new state in the ledger. A transcript that holds the cut gets one append."""
    adapter, record = adapter_named(session.assistant), cut_to_undo(workspace, session)
    if adapter.cuts_at_boundaries and record.route != "proxy":
        adapter.append_undo(session, record.id)
    # A fork may have inherited the cut, which then stays in force in its parent.
    if record in workspace.ledger.cuts.of(session):
        lifecycle.undo(workspace.ledger, record.id)
    if record.route != "proxy":
        # A cut that was carried over from the proxy stood for the proxy's earlier ones too.
        for earlier in proxy_cuts_in_force(workspace, session):
            lifecycle.undo(workspace.ledger, earlier.id)
    workspace.ledger.sessions.note_decision(session, "its last cut was undone")
    replace_file(undo_file(), b"")
    inbox.take(session.assistant, session.id)
    return record


def cut_to_undo(workspace: Workspace, session: Session) -> CutRecord:
    history = without_undone_cuts(workspace, load_context(workspace, history_of(workspace, session)).history)
    if proxied := proxy_cuts_in_force(workspace, session):
        return proxied[0]
    in_force = cut_in_force(workspace, history)
    if in_force and (record := workspace.ledger.cuts.record(in_force.id)):
        return record
    if history.compactions and (cut_id := history.compactions[-1].cut_id):
        # The transcript knows of it although this ledger does not.
        return CutRecord(cut_id, "unknown", "boundary", "", "applied", {})
    if history.compactions:
        raise CannotCut("The last compaction of this session is the assistant's own, which compact does not undo.")
    raise CannotCut("This session has no cut to undo.")


def without_undone_cuts(workspace: Workspace, history: History) -> History:
    """A client that stores live cuts shows an undone one until its next call."""
    if not adapter_named(history.session.assistant).stores_live_cuts:
        return history
    undone = {record.id for record in workspace.ledger.cuts.of(history.session) if record.state == "undone"}
    compactions = list(history.compactions)
    while compactions and compactions[-1].cut_id in undone:
        compactions.pop()
    return replace(history, compactions=tuple(compactions))


def undone_but_shown(workspace: Workspace, history: History) -> str:
    """The id of the transcript's last cut, if it was undone when nothing could be appended."""
    cut_id = history.compactions[-1].cut_id if history.compactions else ""
    records = workspace.ledger.cuts.of(history.session)
    return next((r.id for r in records if r.id == cut_id and r.state == "undone" and r.note.startswith(IN_SESSION)), "")
