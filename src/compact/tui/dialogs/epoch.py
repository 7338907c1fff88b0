"""One epoch or cut, with what was kept and dropped to open it."""

from collections.abc import Iterator
from typing import Any

from textual import work
from textual.content import Content

from compact.errors import CompactError
from compact.history.sessions import Session
from compact.ledger.cuts import CutRecord
from compact.reports.curves import Stage
from compact.reports.epochs import Inspection, inspect
from compact.reports.harm import aftermath_of, harm_words
from compact.system import with_our_name
from compact.tui.dialogs.dialog import Dialog, Fact, Part, fact
from compact.tui.dialogs.drops import described, replacement, sizes
from compact.tui.text import STATE_STYLES, line, muted
from compact.watch.subprocesses import run_in_subprocess
from compact.wording import STATE_WORDS, counted, dollars, moment, tokens

_OPENERS = {
    "start": "the start of the session",
    "cut": "a cut",
    "undo": "an undo",
    "native compaction": "the assistant's own compaction",
}
_NOTHING_DROPPED = {
    "start": "Nothing was dropped: every call of this epoch read all that came before it.",
    "undo": "Nothing was dropped: the undo brought back what the cut had dropped.",
}


class EpochDialog(Dialog[None]):
    def __init__(self, flags: dict[str, Any], session: Session, stage: Stage) -> None:
        epoch, cut = stage.epoch, stage.cut
        super().__init__(
            f"Epoch {epoch.number}, opened by {_OPENERS[epoch.opened_by]}" if epoch else f"Cut {cut and cut.id}"
        )
        self._flags, self._session, self._stage = flags, session, stage

    @work
    async def on_mount(self) -> None:
        facts, epoch = list(_facts(self._stage)), self._stage.epoch
        if epoch and epoch.opened_by in _NOTHING_DROPPED:
            self.say(*facts, "", muted(_NOTHING_DROPPED[epoch.opened_by]))
            return
        self.say(*facts, "", muted("Reading the transcript…"))
        try:
            contents = list(self._contents(await run_in_subprocess(self._flags, inspect, self._session)))
        except CompactError as error:
            contents = ["", line(str(error), "$error")]
        self.say(*facts, *contents, keys={"↑↓": "Scroll", "esc": "Close"})

    def _contents(self, inspection: Inspection) -> Iterator[Part]:
        epoch, cut = self._stage.epoch, self._stage.cut
        drop = inspection.drops_by_cut.get(cut.id) if cut else epoch and inspection.drops_by_epoch.get(epoch.number)
        account = inspection.report.account
        if account.harm and (after := aftermath_of(account, cut.id if cut else "", self._stage.at * (not cut))):
            yield fact("After", harm_words(after, account.harm.elsewhere))
        if drop:
            yield from described(drop, is_ours=cut is not None)
            yield fact("Recall", with_our_name(f"compact recall {drop.ref}"))
            yield from replacement(drop)
        elif inspection.contents is None:
            yield from ("", muted("The transcript is gone, so what was dropped can no longer be shown."))
        else:
            yield from ("", muted("The transcript shows no steps that this dropped."))


def _facts(stage: Stage) -> Iterator[Fact]:
    if epoch := stage.epoch:
        span = f"{tokens(epoch.first_tokens)} to {tokens(epoch.peak_tokens)} tokens"
        calls = f"{counted(epoch.calls, 'call')} of {span}, costing {dollars(epoch.cost_usd)}"
        yield fact("Epoch", calls if epoch.calls else "no calls yet", muted(f"  {moment(epoch.started_at)}"))
    if cut := stage.cut:
        yield fact("Cut", f"{cut.policy} on the {cut.route} route", muted(f"  {cut.id}"))
        yield fact("State", _states(cut))
        for name, text in (("Why", cut.reason), ("Note", cut.note), ("Summary", cut.summariser)):
            if text:
                yield fact(name, line(text))
        if cut.tokens_before:
            yield sizes(cut.tokens_before, cut.tokens_after)


def _states(cut: CutRecord) -> Content:
    earlier = "".join(f"{STATE_WORDS[state]} → " for state in cut.reached if state not in (cut.state, "started"))
    state = STATE_WORDS[cut.state], STATE_STYLES.get(cut.state, "$warning")
    return Content.assemble(muted(earlier), state, muted(" for a call to carry it" * (cut.state == "applied")))
