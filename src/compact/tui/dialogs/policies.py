"""The policy picker."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from compact.config import save_setting
from compact.errors import CompactError
from compact.locations import config_file
from compact.policies import POLICIES, policy_named
from compact.policies.base import AnyPolicy
from compact.tui.dialogs.dialog import Dialog
from compact.tui.text import MUTED, from_home, line, muted
from compact.tui.widgets.table import Column, Table


class PolicyDialog(Dialog[str]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "save", show=False)]

    def __init__(self, in_use: str, offered: str) -> None:
        super().__init__("Policy")
        self._offered = offered
        self._table: Table[AnyPolicy] = Table(
            [
                Column("Policy", lambda p: line(p.name + " ✓" * (p.name == in_use), "bold"), 9),
                Column("What it does", lambda policy: line(policy.description, MUTED)),
            ],
            moved=self._explain,
            chosen=self._choose,
        )

    def body(self) -> ComposeResult:
        yield from (self._table, self._text)

    def on_mount(self) -> None:
        self._table.styles.height = len(POLICIES) + 1
        self._table.show(list(map(policy_named, POLICIES)), list(POLICIES).index(self._offered))
        self._explain()

    def _explain(self) -> None:
        policy = self._table.rows[self._table.cursor]
        self.say(
            policy.description,
            muted(f"Saved in {from_home(config_file())}, it applies to the plugins and the proxy too."),
            muted("If you only use it here, it lasts until you quit, and they go on with the policy they have."),
            keys={"s": "Save for every route", "enter": "Use it in this watch only", "esc": "Cancel"},
        )

    def action_save(self) -> None:
        name = self._table.rows[self._table.cursor].name
        try:
            save_setting("policy", value=name)
        except CompactError as error:
            self.say(line(str(error), "$error"))
        else:
            self.dismiss(name)

    async def _choose(self, policy: AnyPolicy) -> None:
        self.dismiss(policy.name)
