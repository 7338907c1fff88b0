"""Picks the assistant that is to go on with the selected session."""

import shutil
from typing import Any

from textual import work
from textual.app import ComposeResult, SuspendNotSupported

from compact.assistants import CLIENTS, adapter_named
from compact.errors import CompactError
from compact.handoff import handoff_record, start_with
from compact.history.sessions import Session
from compact.install.installer import installer_named
from compact.tui.dialogs.dialog import Dialog
from compact.tui.text import line, muted, title_of
from compact.tui.widgets.table import Column, Table
from compact.watch.subprocesses import run_in_subprocess

_KEYS = {"enter": "Hand over", "esc": "Cancel"}


class HandoffDialog(Dialog[None]):
    def __init__(self, flags: dict[str, Any], session: Session) -> None:
        super().__init__(f"Hand over: {title_of(session)}")
        self._flags, self._session = flags, session
        self._table: Table[str] = Table([Column("Go on in", _label)], chosen=self._choose)

    def body(self) -> ComposeResult:
        yield from (self._table, self._text)

    def on_mount(self) -> None:
        self._table.show([*(name for name in CLIENTS if shutil.which(installer_named(name).program)), ""])
        self.say(muted("It gets your words, the plan, the agent's notes and the files in use."), keys=_KEYS)

    async def _choose(self, target: str) -> None:
        self.say(muted("Reading the transcript…"))
        self._hand_over(target)

    @work(exclusive=True)
    async def _hand_over(self, target: str) -> None:
        try:
            record = await run_in_subprocess(self._flags, handoff_record, self._session, target)
            if target:
                with self.app.suspend():
                    start_with(target, record, self._session.cwd, is_interactive=True)
            else:
                self.app.copy_to_clipboard(record)
                self.notify("The record was sent to the terminal's clipboard. `compact handoff` prints it.")
            self.dismiss()
        except (CompactError, SuspendNotSupported) as error:
            self.say(line(str(error), "$error"), keys=_KEYS)


def _label(target: str) -> str:
    return adapter_named(target).title if target else "Any other: copy the record"
