"""What the cut in force kept and dropped, in words."""

from compact.assistants import proxied
from compact.cutting.announcement import kept_requests
from compact.cutting.controls import load_controls
from compact.cutting.pins import pins_for
from compact.cutting.situations import load_context, session_scopes
from compact.cutting.undo import cut_to_undo
from compact.errors import CannotCut, CompactError
from compact.history.cuts import Cut
from compact.history.refs import run_stub
from compact.history.sessions import Session
from compact.history.steps import History
from compact.history.tools import command_of, paths_of
from compact.reports.contents import drop_of_cut
from compact.system import with_our_name
from compact.wording import counted, moment, one_line, tokens
from compact.workspace import Workspace, history_of

_LINE_CHARS = 90
_MOST_LISTED = 6


def last_cut_lines(workspace: Workspace, session: Session, *, with_record: bool = False) -> list[str]:
    try:
        record = cut_to_undo(workspace, session)
    except CannotCut as error:
        raise CompactError("No cut of ours is in force in this session.") from error
    cut = workspace.ledger.cuts.cut(record.id)
    if cut and record.route == "proxy":
        history = proxied.history_through(session, cut.newest_id)
    else:
        history = load_context(workspace, history_of(workspace, session)).history
    if not (cut and (drop := drop_of_cut(history, cut))):
        raise CompactError(f"Cut {record.id} is in force, but what it dropped is no longer known.")
    workspace.ledger.cuts.add_stubs(history.session, [run_stub(history, 0, drop.last_dropped - 1)])
    text, pins = "\n".join(cut.blocks), pins_for(load_controls(), session_scopes(session))
    kept_pins = [pin.path or pin.text for pin in pins if (pin.path or pin.text.partition("\n")[0]) in text]
    kinds = ", ".join(f"{tokens(size)} of {kind}" for kind, size in drop.dropped.tokens_by_kind.items())
    sizes = f"{tokens(cut.tokens_before)} tokens to about {tokens(cut.tokens_after)}"
    return [
        f"{moment(record.reached.get('started', 0))}: {cut.policy} cut {sizes}: {one_line(cut.reason)}",
        f"Kept {counted(drop.kept_steps, 'step')} whole, and a record of the {drop.last_dropped:,} before.",
        *_listed("Your requests", kept_requests(cut, history)[::-1], "earlier"),
        *_listed("Pins", kept_pins, "more"),
        f"Those steps held {kinds}.",
        *_listed("The largest results that were dropped or shortened", _largest_dropped(cut, history), "more"),
        with_our_name(f"To read all of it: compact recall {drop.ref}"),
        *(["", text] if with_record else []),
    ]


def _largest_dropped(cut: Cut, history: History) -> list[str]:
    text = "\n".join(cut.blocks)
    results = [
        (call.result.text, " ".join([call.name, *(paths_of(call) or [command_of(call)])]))
        for step in history.steps[: history.positions[cut.first_kept_id]]
        for call in step.calls
        if call.result
    ]
    results.sort(key=lambda pair: -len(pair[0]))
    return [f"{counted(len(result), 'character')}: {name}" for result, name in results if result.strip() not in text]


def _listed(heading: str, texts: list[str], rest: str) -> list[str]:
    lines = [one_line(text[: 4 * _LINE_CHARS]) for text in texts[:_MOST_LISTED]]
    shown = [f"  {line[:_LINE_CHARS]}{'…' * (len(line) > _LINE_CHARS)}" for line in lines]
    left = [f"  and {len(texts) - len(shown):,} {rest}"] if len(texts) > len(shown) else []
    return [f"{heading}:", *shown, *left] if texts else []
