"""`compact wiki review`."""

import sys

import click

from compact.cli.options import json_option
from compact.cli.output import print_json, say, tell
from compact.cli.wiki_pages import byline, caught_up, open_wiki, page_json
from compact.system import stdin_is_terminal
from compact.wiki.findings import SUGGESTION, Page
from compact.wiki.store import Wiki
from compact.wording import counted


@click.command()
@click.option("--accept", "accepted", multiple=True, metavar="PAGE", help="Make it a rule. May be repeated.")
@click.option("--as", "wording", default="", metavar="TEXT", help="With one --accept: the rule in other words.")
@click.option("--reject", "rejected", multiple=True, metavar="PAGE", help="Drop it for good. May be repeated.")
@json_option
def review(accepted: tuple[str, ...], wording: str, rejected: tuple[str, ...], as_json: bool) -> None:
    """Accept, edit or reject the rules that your corrections suggest.

    In a terminal, one key settles each. Otherwise they are listed. No agent is told of one until you accept it.

    \b
    Examples:
      compact wiki review
      compact wiki review --accept 3fa94c1e --as "Keep commits small."
    """
    if wording and len(accepted) != 1:
        raise click.UsageError("--as goes with exactly one --accept.")
    wiki = open_wiki(None)
    caught_up(wiki.folder)
    chosen = {name: wiki.find(name) for name in (*accepted, *rejected)}
    if other := next((page for page in chosen.values() if page.label != SUGGESTION), None):
        raise click.UsageError(f"{other.path} is not a suggestion.")
    for name, page in chosen.items():
        _settle(wiki, page, "a" if name in accepted else "r", wording)
    waiting = wiki.pages(SUGGESTION)
    if as_json:
        print_json([page_json(wiki.folder, page) for page in waiting])
    elif not waiting:
        tell("No suggestion is waiting.")
    elif not chosen and stdin_is_terminal() and sys.stdout.isatty():
        _ask(wiki, waiting)
    elif not chosen:
        for page in waiting:
            say(f"{page.id}  {page.date[:10]}  {page.statement}")
        tell(f"{counted(len(waiting), 'suggestion')}. Settle one with --accept ID or --reject ID.")


def _ask(wiki: Wiki, waiting: list[Page]) -> None:
    for number, page in enumerate(waiting, 1):
        say(f"\n{page.statement}", bold=True)
        say(f"{number} of {len(waiting)} · {byline(page)}", dim=True)
        say("[a]ccept  [e]dit  [r]eject  [s]kip  [q]uit")
        while (key := click.getchar().lower()) not in ("a", "e", "r", "s", "q"):
            pass
        if key == "q":
            return
        if key == "e":
            if wording := click.prompt("The rule (empty to skip)", default="", show_default=False).strip():
                _settle(wiki, page, "a", wording)
        elif key != "s":
            _settle(wiki, page, key, "")


def _settle(wiki: Wiki, page: Page, key: str, wording: str) -> None:
    if key == "a":
        tell(f"New rule: {wiki.accept(page, wording).title}")
    else:
        wiki.forget(page)
        tell(f"Rejected: {page.title}")
