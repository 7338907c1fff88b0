"""The one line that tells the user of a cut, on every route."""

from compact.assistants import CLIENTS, adapter_named
from compact.cutting.controls import load_controls
from compact.cutting.pins import pins_for
from compact.cutting.situations import session_scopes
from compact.history.cuts import Cut, requests_in
from compact.history.steps import History
from compact.locations import heard_file
from compact.wording import counted, short_id, tokens


def announcement(cut: Cut, history: History) -> str:
    session = history.session
    sizes = f"{tokens(cut.tokens_before)} tokens to about {tokens(cut.tokens_after)}"
    if session.parent_id:
        return f"Cut {sizes}. Kept its task. More: compact epochs {session.id}"
    kept = [counted(len(kept_requests(cut, history)), "request") + " of yours"]
    if pins := pins_for(load_controls(), session_scopes(session)):
        kept.append(counted(len(pins), "pin"))
    whole = history.positions[cut.newest_id] + 1 - history.positions[cut.first_kept_id]
    steps = "the last step" if whole == 1 else f"the last {whole:,} steps"
    has_commands = session.assistant in CLIENTS and heard_file(session.assistant).exists()
    more = typed(session.assistant, "kept") if has_commands else f"compact epochs {short_id(session.id)}"
    return f"Cut {sizes}. Kept {', '.join(kept)} and {steps} whole. More: {more}"


def kept_requests(cut: Cut, history: History) -> list[str]:
    """As the model reads them after the cut, oldest first."""
    tail = history.steps[history.positions[cut.first_kept_id] : history.positions[cut.newest_id] + 1]
    return [
        *([history.first_request.text] if history.first_request else []),
        *(words for block in cut.blocks for words in requests_in(block)),
        *(message.text for step in tail for message in step.after if message.origin != "harness"),
    ]


def typed(assistant: str, command: str) -> str:
    """A client without a plugin has no slash commands of ours, so a hook picks them out of its prompts."""
    return f"{'/' * adapter_named(assistant).cuts_live}compact:{command}"
