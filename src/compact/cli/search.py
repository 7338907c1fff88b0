"""`compact search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from compact.cli.options import json_option
from compact.cli.output import print_json, say, tell, warn
from compact.cli.wiki_pages import byline, caught_up, folder_option, label_option, open_wiki, page_json
from compact.wording import harmless

if TYPE_CHECKING:
    from compact.wiki.findings import Hit


# So that a query may begin with a dash: compact search --force
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query", nargs=-1, required=True)
@label_option
@click.option("--limit", type=click.IntRange(min=1), default=10, show_default=True, metavar="N", help="Most results.")
@click.option("--all", "everywhere", is_flag=True, help="Search all wikis; a project named in QUERY comes first.")
@folder_option
@json_option
def search(
    query: tuple[str, ...], label: str | None, limit: int, everywhere: bool, folder: Path | None, as_json: bool
) -> None:
    """Search this project's wiki, in English or Chinese.

    Any word of QUERY matches; the best pages come first, and superseded findings last.

    \b
    Examples:
      compact search "flaky test macOS"
      compact search 缓存 --label decision
      compact search parseConfig --all --json
      compact search deploy --wiki ~/notes
    """
    from compact.wiki.global_search import search_all
    from compact.wiki.places import all_wikis
    from compact.wiki.store import Wiki

    if query == ("-h",):
        say(click.get_current_context().get_help())
        return
    if everywhere and folder:
        raise click.UsageError("Give --all or --wiki, not both.")
    _point_out_mistyped_options(query)
    wikis = [open_wiki(folder)]
    if not folder:
        caught_up(None if everywhere else wikis[0].folder)
    text = " ".join(query)
    if everywhere:
        places = {place.resolve(): place for place in (wikis[0].folder, *all_wikis())}
        wikis = list(map(Wiki, places.values()))
        found = search_all(wikis, text, label or "", limit)
    else:
        found = [(wikis[0].folder, hit) for hit in wikis[0].search(text, label or "", limit)]
    for wiki in wikis:
        if broken := wiki.broken_pages():
            more = f" {len(broken) - 1} more: compact wiki lint" * (len(broken) > 1)
            warn(f"{wiki.folder / broken[0].path} is left as it is, because {broken[0].problem}.{more}")
    if as_json:
        print_json([_hit_json(place, hit) for place, hit in found])
        return
    for place, hit in found:
        _print_hit(place, hit, is_named=everywhere)
    if not found:
        exists = any(wiki.folder.is_dir() for wiki in wikis)
        tell("Nothing found." if exists else "This project has no wiki yet. Sessions fill it: compact watch")


def _point_out_mistyped_options(query: tuple[str, ...]) -> None:
    options = [name for parameter in search.params for name in parameter.opts]
    for word in (word for word in query if word.startswith("--")):
        from difflib import get_close_matches

        if close := get_close_matches(word.partition("=")[0].lower(), options, n=1, cutoff=0.8):
            warn(f"{word} is searched for as text. Did you mean the option {close[0]}?")


def _hit_json(folder: Path, hit: "Hit") -> dict[str, Any]:
    return page_json(folder, hit.page) | {"snippet": hit.snippet, "spans": hit.spans, "score": hit.score}


def _print_hit(folder: Path, hit: "Hit", *, is_named: bool) -> None:
    say(hit.page.title, bold=True)
    say(f"  {byline(hit.page)} · {folder / hit.page.path if is_named else hit.page.id or hit.page.path}", dim=True)
    line, position = "", 0
    for start, end in hit.spans:
        line += harmless(hit.snippet[position:start]) + click.style(
            harmless(hit.snippet[start:end]), fg="yellow", bold=True
        )
        position = end
    click.echo(f"  {line}{harmless(hit.snippet[position:])}\n")
