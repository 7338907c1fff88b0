"""The policy picker."""

from textual.app import ComposeResult
from textual.content import Content

from compact.locations import config_file
from compact.policies import POLICIES, policy_named
from compact.policies.base import AnyPolicy
from compact.tui.dialogs.dialog import Dialog
from compact.tui.text import MUTED, from_home, line, muted
from compact.tui.widgets.table import Column, Table


class PolicyDialog(Dialog[str]):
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
            Content.assemble(
                muted("It applies until you quit. To keep it, also for the plugin and the proxy, put "),
                (f'policy = "{policy.name}"', "bold"),
                muted(f" at the top of {from_home(config_file())}"),
            ),
            keys={"enter": "Use it", "esc": "Cancel"},
        )

    async def _choose(self, policy: AnyPolicy) -> None:
        self.dismiss(policy.name)
