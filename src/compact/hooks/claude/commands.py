"""The text of /compact:status and /compact:wiki."""

from compact.errors import CompactError
from compact.hooks.claude.questions import question_in
from compact.hooks.entry import Payload
from compact.hooks.tool_calls import Caller, wiki_hits
from compact.ledger.totals import total_of
from compact.reports.accounts import SessionReport, family_report
from compact.sessions.intake import Source, catch_up
from compact.wording import counted, dollars, harmless, tokens
from compact.workspace import open_workspace

_CUTS_SHOWN = 5


def status(payload: Payload) -> Payload:
    question = question_in(payload)
    try:
        with open_workspace() as workspace:
            catch_up(workspace, [Source("claude", question.transcript_path)])
            lines = _status_lines(workspace.config_for(question.cwd).policy, family_report(workspace, question.session))
    except CompactError as error:
        lines = [str(error)]
    return {"text": harmless("\n".join(lines))}


def wiki(payload: Payload) -> Payload:
    question = question_in(payload)
    try:
        text = wiki_hits(Caller(question.cwd), question.query) if question.query.strip() else "Use: /compact:wiki WORDS"
    except CompactError as error:
        text = str(error)
    return {"text": harmless(text)}


def _status_lines(policy: str, reports: list[SessionReport]) -> list[str]:
    if not reports or not reports[0].account.epochs:
        return [f"Policy {policy}. This session has made no call yet."]
    account, totals = reports[0].account, total_of(report.totals for report in reports)
    lines = [
        f"Policy {policy}, epoch {len(account.epochs)}, {tokens(account.context_tokens)} tokens in the last call",
        f"{counted(totals.calls, 'call')} cost {dollars(totals.cost_usd, is_partial=totals.is_partial)} at list prices",
        f"The cache saved {dollars(totals.known_cache_saving_usd, is_partial=totals.is_partial)}",
        f"Cuts saved {dollars(totals.cut_saving_usd)}: an estimate, net of rewrites, summaries and our own tools",
    ]
    for cut in account.cuts[-_CUTS_SHOWN:]:
        sizes = f", {tokens(cut.tokens_before)} to {tokens(cut.tokens_after)}" if cut.tokens_before else ""
        lines.append(f"Cut {cut.id} {cut.state}{sizes}: {cut.note or cut.reason}")
    return [*lines, f"Last decision: {reports[0].decision}"] if reports[0].decision else lines
