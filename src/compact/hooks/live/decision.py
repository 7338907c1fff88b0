"""Decides on a cut just before a call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from compact.cutting.announcement import announcement
from compact.cutting.pipeline import Delivery, cut_session
from compact.cutting.refusals import blames_the_request, take_back, untried_cut
from compact.cutting.situations import situation_of
from compact.errors import CompactError
from compact.history.context import Context
from compact.history.cuts import Cut, SummaryRequest
from compact.history.sessions import Session
from compact.history.situation import moment_after
from compact.history.steps import History
from compact.hooks.entry import Payload
from compact.hooks.sessions import count_field, project_brief, start_worker
from compact.hooks.tools import overhead_tokens
from compact.sessions.intake import Source, catch_up
from compact.workspace import Workspace, open_workspace

_LEDGER_WAIT_SECONDS = 3


class Verdict(Struct, frozen=True):
    cut: Cut | None
    ask_at_tokens: int | None
    """Within a turn, the plugin need not start us again below this size. None if the policy never cuts."""
    reminder: str = ""
    """For the plugin to add to the next tool result, which the client then stores."""
    notice: str = ""
    """For the user."""

    def answer(self, **more: object) -> Payload:
        return {"ask_at_tokens": self.ask_at_tokens, "reminder": self.reminder, "notice": self.notice, **more}


@contextmanager
def caught_up(assistant: str, session_id: str, path: str, window_tokens: int) -> Iterator[tuple[Workspace, Session]]:
    with open_workspace(_LEDGER_WAIT_SECONDS) as workspace:
        catch_up(workspace, [Source(assistant, path)])
        session = Session(assistant, session_id, path, window_tokens=window_tokens)
        if not (row := workspace.ledger.sessions.row(session)):
            raise CompactError(f"{path} does not hold the session {session_id}.")
        if window_tokens and window_tokens != row.session.window_tokens:
            workspace.ledger.sessions.save(assistant, [session], [], [])
        yield workspace, replace(row.session, path=path, window_tokens=window_tokens or row.session.window_tokens)


def judge(
    workspace: Workspace,
    context: Context,
    objection: Callable[[Cut], str],
    *,
    forced: bool = False,
    new_model: str = "",
) -> Verdict:
    """A cut that the caller has no objection to is recorded as applied, and the caller must send it."""
    session, steps = context.history.session, context.history.steps

    def summarise_later(request: SummaryRequest) -> bool:
        if not request.blocking:
            start_worker("summarise", session.assistant, session.id, request.id)
        return not request.blocking

    delivery = Delivery("live", objection=objection, summarise_later=summarise_later, new_model=new_model)
    decision = cut_session(workspace, context, moment_after(steps), delivery, forced=forced)
    config = workspace.config_for(session.cwd)
    policy, settings = config.chosen()
    if steps:
        tokens = overhead_tokens(policy.name, len(project_brief(session.cwd)) if session.cwd else 0)
        workspace.ledger.sessions.note_overhead(session, tokens, since=steps[-1].at)
    threshold = policy.threshold(situation_of(workspace, config, context, "mid_turn"), settings)
    cut = decision if isinstance(decision, Cut) else None
    return Verdict(cut, threshold, policy.reminder(steps, settings), announcement(cut, context.history) if cut else "")


def take_back_refused(workspace: Workspace, history: History, payload: Payload) -> Payload:
    """A call has failed. The answer is empty unless it was the first with a cut, and that cut was taken back."""
    words = str(payload.get("error"))
    if not (blames_the_request(words, count_field(payload, "status")) and (record := untried_cut(workspace, history))):
        return {}
    model = str(payload.get("model") or history.model)
    return {"is_taken_back": True, "notice": take_back(workspace, history.session, record, model, words)}
