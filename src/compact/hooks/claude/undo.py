"""Takes a cut back in a running session: first in the ledger, then in the transcript, which the plugin loads again.

If the client cannot load it, the append is made when the session ends.
"""

from compact.assistants.claude import writer
from compact.assistants.claude.reader import read_history
from compact.assistants.claude.tree import Tree
from compact.cutting import lifecycle
from compact.cutting.refusals import refusal_in_transcript, take_back
from compact.cutting.undo import undone_but_shown
from compact.hooks.claude.questions import question_in
from compact.hooks.claude.rows import tree_up_to
from compact.hooks.commands import LEDGER_WAIT_SECONDS
from compact.hooks.entry import Payload
from compact.hooks.watched_changes import switched_model
from compact.workspace import open_workspace


def refused(payload: Payload) -> Payload:
    """The plugin has seen the provider refuse the cut, and accept the same request without it."""
    question = question_in(payload)
    history = read_history(Tree(question.session)).history
    with open_workspace(LEDGER_WAIT_SECONDS) as workspace:
        cuts = workspace.ledger.cuts
        if not ((cut := cuts.cut(question.cut_id)) and (record := cuts.record(cut.id))):
            return {}
        lifecycle.apply(workspace.ledger, question.session, cut, record.route)
        model = switched_model(history, question.model) or history.model
        return {"notice": take_back(workspace, question.session, record, model, question.why)}


def restore(payload: Payload) -> Payload:
    """It has `text` if the undo was appended."""
    question = question_in(payload)
    tree = tree_up_to(question.session, question.newest_row)
    history, notice = read_history(tree).history, ""
    with open_workspace(LEDGER_WAIT_SECONDS) as workspace:
        if refusal := refusal_in_transcript(workspace, history):
            notice = take_back(workspace, question.session, refusal.record, history.model, refusal.words)
        if not (cut_id := undone_but_shown(workspace, history)):
            return {}
    writer.append_undo(tree, cut_id)
    text = "The context is back as it was before the cut, with every turn since."
    return {"text": text + " Tell the agent to go on." * bool(refusal), "notice": notice}
