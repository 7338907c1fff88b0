"""Counts the harm of a stored session's cuts, and sums it up for the policy to learn from."""

import time
from bisect import bisect_left
from collections.abc import Iterator

from compact.history.cuts import Cut
from compact.history.harm import Aftermath, Break, Harm, harm_in
from compact.history.sessions import Session
from compact.history.situation import Rereads
from compact.history.steps import History
from compact.history.tokens import step_tokens, text_tokens
from compact.workspace import Workspace

_OWN_CUTS = 3
_PROJECT_SESSIONS = 10
_FEWEST_PROJECT_CUTS = 3
_PROJECT_SECONDS = 14 * 86_400


def count_harm(workspace: Workspace, history: History) -> Harm | None:
    """None if nothing was ever cut or compacted."""
    breaks = list(_breaks(workspace, history))
    return harm_in(history, breaks) if breaks else None


def rereads_after(workspace: Workspace, session: Session, harm: Harm | None) -> Rereads:
    """By the session's own last cuts; before its first, by those in its project."""
    if own := _ours(harm)[-_OWN_CUTS:]:
        return _mean(own, "this session", tuple(id for cut in own for c in cut.charges for id in c.call_ids))
    others = workspace.ledger.harms.newest_in(session.cwd, time.time() - _PROJECT_SECONDS, _PROJECT_SESSIONS)
    cuts = [cut for other in others for cut in _ours(other)]
    return _mean(cuts, "this project", ()) if len(cuts) >= _FEWEST_PROJECT_CUTS else Rereads()


def _ours(harm: Harm | None) -> list[Aftermath]:
    return [each for each in harm.aftermaths if each.cut_id] if harm else []


def _mean(cuts: list[Aftermath], where: str, call_ids: tuple[str, ...]) -> Rereads:
    charges = [charge for cut in cuts for charge in cut.charges]
    calls = sum(charge.is_whole_step for charge in charges) + sum(cut.signs.recalls for cut in cuts)
    return Rereads(sum(charge.tokens for charge in charges) // len(cuts), calls / len(cuts), where, call_ids)


def _breaks(workspace: Workspace, history: History) -> Iterator[Break]:
    """The later of two at one step counts."""
    times = [step.at for step in history.steps]
    for native in (each for each in history.compactions if not each.cut_id):
        yield Break(native.before_step, native.first_kept, native.summary)
    for record in workspace.ledger.cuts.of(history.session):
        if record.was_consumed and (cut := workspace.ledger.cuts.cut(record.id)):
            # The proxy and the transcript know a step by different ids.
            first = history.positions.get(record.first_call) or bisect_left(times, record.reached["consumed"])
            yield Break(first, _first_kept(history, cut, first), "\n".join(cut.blocks), cut.id)
            if undone_at := record.reached.get("undone"):
                yield Break(bisect_left(times, undone_at), 0, "", is_undo=True)


def _first_kept(history: History, cut: Cut, first_call: int) -> int:
    if cut.first_kept_id in history.positions:
        return history.positions[cut.first_kept_id]
    fixed = next((step.usage.prompt_tokens for step in history.steps if step.usage), 0)
    room, index = cut.tokens_after - fixed - sum(map(text_tokens, cut.blocks)), max(first_call - 1, 0)
    while index > 0 and (room := room - step_tokens(history.steps, index)) > step_tokens(history.steps, index - 1) / 2:
        index -= 1
    return index
