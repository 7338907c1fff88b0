"""Cut and undo by hand. Each shows what it would do, and writes nothing until the user says yes."""

from typing import Any, ClassVar

from textual import work
from textual.binding import Binding, BindingType

from compact.errors import CannotCut, CompactError
from compact.history.cuts import Cut, NoCut
from compact.history.sessions import Session
from compact.tui.dialogs.dialog import Dialog, Part, fact
from compact.tui.dialogs.drops import described, replacement, sizes
from compact.tui.text import line, muted, title_of
from compact.watch.boundary import cut_at_boundary, undo
from compact.watch.previews import preview_by_hand, preview_undo
from compact.watch.subprocesses import run_in_subprocess
from compact.wording import STATE_WORDS, tokens


class _Confirmation(Dialog[None]):
    VERB: ClassVar[str]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm", show=False),
        Binding("n", "dismiss", show=False),
    ]

    def __init__(self, flags: dict[str, Any], session: Session) -> None:
        super().__init__(f"{self.VERB}: {title_of(session)}")
        self._flags, self._session = flags, session
        self._may_confirm = self._is_writing = False

    async def preview(self) -> list[Part]:
        raise NotImplementedError

    async def carry_out(self) -> str:
        """What was done."""
        raise NotImplementedError

    @work
    async def on_mount(self) -> None:
        self.say(muted("Reading the transcript…"))
        try:
            self.say(*await self.preview(), keys={"y": self.VERB, "esc": "Cancel"})
            self._may_confirm = True
        except CompactError as error:
            self.say(line(str(error)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self._is_writing

    @work
    async def action_confirm(self) -> None:
        if not self._may_confirm:
            return
        self._may_confirm, self._is_writing = False, True
        self.say(muted("Working…"), keys={})
        try:
            self.notify(await self.carry_out(), markup=False)
            self.dismiss()
        except CompactError as error:
            self.say(line(str(error), "$error"))
        self._is_writing = False


class CutDialog(_Confirmation):
    VERB = "Cut"
    _is_forced = False

    async def preview(self) -> list[Part]:
        preview = await run_in_subprocess(self._flags, preview_by_hand, self._session)
        decision, self._is_forced = preview.decision, bool(preview.objection)
        if preview.objection:
            why = fact("But", line(f"by itself it would not cut now: {preview.objection}", "$warning"))
        else:
            why = fact("Why", line(decision.reason))
        text: list[Part] = [fact("Policy", decision.policy), why]
        if not isinstance(decision, Cut):
            return [*text, fact("First", f"the summariser reads {len(decision.text):,} characters")]
        text.append(sizes(decision.tokens_before, decision.tokens_after))
        return [*text, *described(preview.drop), *replacement(preview.drop)] if preview.drop else text

    async def carry_out(self) -> str:
        cut = await run_in_subprocess(self._flags, cut_at_boundary, self._session, forced=self._is_forced)
        if isinstance(cut, NoCut):
            raise CannotCut(f"No cut: {cut.reason}.")
        return f"Cut to about {tokens(cut.tokens_after)} tokens. Its next resume carries the cut."


class UndoDialog(_Confirmation):
    VERB = "Undo"

    async def preview(self) -> list[Part]:
        cut = await run_in_subprocess(self._flags, preview_undo, self._session)
        regained = cut.removed_tokens or cut.tokens_before - cut.tokens_after
        return [
            fact("Cut", f"{cut.policy} on the {cut.route} route, {STATE_WORDS[cut.state]}", muted(f"  {cut.id}")),
            fact("Context", f"grows by about {tokens(regained)} tokens" if regained else "grows by what was dropped"),
            "",
            muted("The next request holds what this cut dropped, and every turn made since."),
        ]

    async def carry_out(self) -> str:
        return f"Undid cut {(await run_in_subprocess(self._flags, undo, self._session)).id}."
