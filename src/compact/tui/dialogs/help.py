"""Keys, signs and words."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from compact.ledger import baseline
from compact.tui.dialogs.dialog import Dialog, Part, fact
from compact.tui.widgets.chart import MARKS, REREAD_MARK, WAITING_MARK

_SECTIONS = {
    "Everywhere": {
        "1 2 3 4": "sessions, the bill, compare policies, the wiki",
        "tab ↑ ↓": "move between panels and rows; j and k work too",
        "p  t  q": "pick a policy, switch between dark and light, quit",
    },
    "Sessions": {
        "/  s": "filter, sort; live sessions always come first",
        "→  ←": "unfold and fold a session's subagents",
        "enter": "go to the epochs; on one, see what was kept and dropped",
        "c  u": "cut now, undo the last cut; both ask first",
        "i  z  Z": "pins; pause or unpause this session; the same for its project",
        "o": "hand the task over to another assistant",
    },
    "Bill": {
        "←  →  a": "change table; all sessions or only the selected one",
        "enter": "on a rebuild, go to its epoch",
    },
    "Compare": {
        "space  a": "keep a policy's curve on the chart; keep all",
        "r": "cut inside the session (live), or only at boundaries",
        "enter": "use this policy",
    },
    "Wiki": {
        "/  l  w": "search, filter by label, next project's wiki",
        "o  esc": "follow one of the page's links, as a click does; go back",
        "s": "suggested rules, to accept, edit or reject",
        "e  f  g": "open in $EDITOR, forget, go to the epoch it came from",
        "s  a  r": "list suggested rules; accept one, reject one",
        "i  [  ]": "the overview; an earlier or later part of a long page",
    },
    "Chart": {
        f"{MARKS['cut']}  {WAITING_MARK}": "a cut that a call has carried; one still waiting",
        f"{MARKS['native compaction']}  {MARKS['undo']}": "the assistant's own compaction; an undo",
        REREAD_MARK: "dropped tokens that the agent fetched again in the next ten calls",
        "╌": "the size below which the policy does not cut",
    },
    "Words": {
        "epoch": "a run of calls in which the prefix is only added to",
        "boundary": "a session has ended, or its cache has expired",
        "sent": "a request has carried the cut; only then does it save",
    },
    "Three savings, never added": {
        "cuts saved": f"an estimate, net of rewrites and summaries, against {baseline.NAME}",
        "would save": "a simulation of a policy, against the real bill",
        "cache saved": "by the provider's cache and not by us, from reported usage",
        "$": "API list prices, also for subscribers; + leaves out unknown ones",
    },
}


class HelpDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark", "dismiss", show=False)]

    def __init__(self) -> None:
        super().__init__("Help")

    def on_mount(self) -> None:
        text: list[Part] = []
        for heading, entries in _SECTIONS.items():
            text += ["", Content.styled(heading, "bold")]
            text += [fact(f" {key}", meaning) for key, meaning in entries.items()]
        self.say(*text[1:], keys={"↑↓": "Scroll", "esc": "Close"})
