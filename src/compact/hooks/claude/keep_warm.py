"""The plugin's keep-warm calls: whether one is due, and its charge."""

from compact.cutting import keep_warm
from compact.history.sessions import Call
from compact.hooks.claude.questions import Question, ReplyUsage, question_in
from compact.hooks.entry import Payload
from compact.ledger.tally import in_epochs
from compact.sessions.intake import Source, catch_up
from compact.workspace import Workspace, open_workspace


def is_due(payload: Payload) -> Payload:
    question, made = question_in(payload), payload.get("made")
    with open_workspace() as workspace:
        catch_up(workspace, [Source("claude", question.transcript_path)])
        calls, row = _calls(workspace, question), workspace.ledger.sessions.row(question.session)
        # The proxy keeps its own sessions warm.
        if not (calls and row and isinstance(made, int)) or row.proxied_at > calls[-2:][0].at:
            return {}
        is_wanted = keep_warm.seconds_between(workspace, question.session, calls[-1], made) is not None
    return {"prompt": keep_warm.PROMPT} if is_wanted else {}


def charge(payload: Payload) -> Payload:
    question = question_in(payload)
    usage = (question.reply.usage or ReplyUsage()).as_usage()
    with open_workspace() as workspace:
        calls = _calls(workspace, question)
        return {
            "was_warm": bool(calls and usage.total_tokens)
            and keep_warm.charge(workspace, question.session, calls[-1], usage)
        }


def _calls(workspace: Workspace, question: Question) -> list[Call]:
    return list(in_epochs(workspace.ledger.sessions.calls(question.session)))
