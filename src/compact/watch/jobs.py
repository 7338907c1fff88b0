"""What is done for a session at a boundary: the policy's cut, then the harm counts and the wiki."""

from contextlib import suppress

from compact.errors import CannotCut, CompactError
from compact.history.cuts import Cut, NoCut
from compact.history.sessions import Session
from compact.reports.harm import update_harm
from compact.watch.boundary import cut_at_boundary, preview_cut
from compact.watch.events import Notice
from compact.wording import counted
from compact.workspace import Workspace, history_of


def try_cut(workspace: Workspace, session: Session, *, observe: bool = False) -> tuple[Notice, float | None]:
    """What happened, and after how many seconds to ask again, if at all."""
    try:
        decision = preview_cut(workspace, session) if observe else cut_at_boundary(workspace, session)
    except CannotCut as error:
        decision = NoCut(str(error))
        workspace.ledger.sessions.note_decision(session, decision.reason)
    except CompactError as error:
        return Notice("warning", str(error), session), None
    if isinstance(decision, Cut) and not observe:
        return Notice("cut", f"{decision.policy}, {decision.sizes}: {decision.reason}", session), None
    reason = decision.reason if isinstance(decision, NoCut) else f"only observing; would cut: {decision.reason}"
    if observe:
        workspace.ledger.sessions.note_decision(session, reason)
    return Notice("no cut", reason, session), decision.retry_after_seconds if isinstance(decision, NoCut) else None


def try_learn(workspace: Workspace, session: Session, *, is_watched: bool = True) -> list[Notice]:
    """If nobody watches, the news of a rule is left for the next session's start."""
    from compact.learning.sessions import learn, new_rules

    with suppress(CompactError):
        if workspace.ledger.cuts.of(session):
            update_harm(workspace, history_of(workspace, session))
    try:
        if added := learn(workspace, session):
            rules = new_rules(workspace, session) if is_watched else []
            texts = [f"{counted(added, 'new finding')} in the wiki", *rules]
            return [Notice("learned", text, session) for text in texts]
    except CompactError as error:
        return [Notice("warning", f"The wiki was not updated: {error}", session)]
    return []
