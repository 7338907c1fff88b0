"""The commands that a user can type in an assistant. Listing them stays light; `commands.py` answers them."""

from typing import NamedTuple


class Command(NamedTuple):
    description: str
    hint: str = ""


COMMANDS = {
    "pin": Command("Keep a sentence or a file through every cut", "[--project] TEXT or FILE"),
    "unpin": Command("Stop keeping a pin", "NUMBER, TEXT or --all"),
    "pins": Command("List the pins and what they cost"),
    "pause": Command("Stop cutting, from the next call on", "[--project]"),
    "unpause": Command("Cut again", "[--project]"),
    "undo": Command("Take the last cut back"),
    "kept": Command("Show what the last cut kept and dropped", "[all]"),
    "status": Command("Show this session's context, cuts and savings"),
    "wiki": Command("Search this project's wiki", "WORDS"),
    "remember": Command("Make a rule that every later session in this project is told", "RULE"),
}
