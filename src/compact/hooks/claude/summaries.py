"""Summaries on the live route. The client writes them on its own login, unless the user named another summariser."""

from msgspec.structs import replace

from compact.config import leaves_summaries_to
from compact.cutting import lifecycle
from compact.cutting.summaries import LedgerSummaries, charge, write_summary
from compact.cutting.summarisers import Attempt, Written
from compact.cutting.summarisers.continuation import may_continue, notes_in
from compact.errors import CompactError
from compact.history.cuts import SummaryRequest
from compact.history.sessions import Session
from compact.history.tokens import text_tokens
from compact.history.usage import Usage
from compact.hooks.claude.questions import ModelReply, ReplyUsage, question_in
from compact.hooks.entry import Payload
from compact.workspace import Workspace, open_workspace


def order_for(workspace: Workspace, request: SummaryRequest) -> Payload:
    """Without a prompt, the plugin sends `summarise`; with one, it calls the model and sends `summarised`."""
    settings, order = workspace.config.summariser, {"id": request.id, "blocking": request.blocking}
    if not _client_writes(workspace):
        return order
    return order | {
        "model": settings.model,
        "system": request.instructions,
        "prompt": request.text,
        "follow_up": request.follow_up if may_continue(request, settings) else "",
        "max_tokens": request.max_tokens,
        "timeout_ms": round(settings.timeout_seconds * 1000),
    }


def summarise(payload: Payload) -> Payload:
    question = question_in(payload)
    with open_workspace() as workspace:
        write_summary(workspace, question.session, _request(workspace, question.cut_id))
    return {}


def summarised(payload: Payload) -> Payload:
    question = question_in(payload)
    with open_workspace() as workspace:
        request = _request(workspace, question.cut_id)
        forked, notes = question.forked, notes_in(question.forked.text)
        if question.reply.was_stopped and not (notes or question.reply.text):
            abandon_unfinished(workspace, question.session)
        else:
            written = Written(notes, forked.model) if notes else _written(question.reply, request)
            attempts = (*_attempts(forked), *written.attempts)
            LedgerSummaries(workspace, question.session).finish(request, replace(written, attempts=attempts))
    return {}


def abandon_unfinished(workspace: Workspace, session: Session) -> None:
    """Once the session has ended. The provider has read what it was sent, so an estimate of that is charged."""
    cuts, calls = workspace.ledger.cuts, workspace.ledger.sessions.calls(session)
    for record in cuts.of(session):
        if record.state == "started" and record.route == "live":
            request = _request(workspace, record.id)
            is_ours = lifecycle.abandon(workspace.ledger, record.id, "the session ended before its summary came back")
            if is_ours and calls and _client_writes(workspace):
                read = Usage(text_tokens(request.instructions + request.text))
                if may_continue(request, workspace.config.summariser):
                    # A fork finds the cache entry of the call before the last.
                    cached, last = (call.usage.prompt_tokens for call in (calls[-2:][0], calls[-1]))
                    read = Usage(text_tokens(request.follow_up) + max(last - cached, 0), cache_read_tokens=cached)
                charge(workspace, session, [Attempt(workspace.config.summariser.model or calls[-1].model, "", read)])


def _client_writes(workspace: Workspace) -> bool:
    return leaves_summaries_to("claude", workspace.config.summariser)


def _request(workspace: Workspace, cut_id: str) -> SummaryRequest:
    if not (summary := workspace.ledger.cuts.summary(cut_id)):
        raise CompactError(f"No summary was started as {cut_id!r}.")
    return summary.request


def _attempts(reply: ModelReply) -> tuple[Attempt, ...]:
    usage = (reply.usage or ReplyUsage()).as_usage()
    # A refused call is free; one that was cut short may have been billed.
    return (Attempt(reply.model, "", usage),) if usage.total_tokens or reply.reason == "aborted" else ()


def _written(reply: ModelReply, request: SummaryRequest) -> Written:
    attempts = _attempts(reply)
    if reply.usage and reply.usage.output_tokens >= request.max_tokens:
        return Written(None, reply.model, "the summary ran into its cap", attempts)
    if not reply.text.strip():
        return Written(None, reply.model, f"{reply.reason} {reply.error}".strip() or "the summary was empty", attempts)
    return Written(reply.text.strip(), reply.model, attempts=attempts)
