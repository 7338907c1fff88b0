"""`compact search`."""

import os
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from compact.assistants import ASSISTANTS
from compact.cli.options import json_option
from compact.cli.output import print_json, say, tell, warn
from compact.cli.wiki_pages import byline, caught_up, folder_option, label_option, open_wiki, page_json
from compact.history.typed_times import EXAMPLES
from compact.locations import project_root
from compact.wiki.filters import date_named
from compact.wiki.findings import CONVERSATION, Filter, Hit, Page
from compact.wording import harmless


def _date(ctx: click.Context, param: click.Parameter, text: str | None) -> str:
    try:
        return date_named(text) if text else ""
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


# So that a query may begin with a dash: compact search --force
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query", nargs=-1, required=True)
@label_option
@click.option("--limit", type=click.IntRange(min=1), default=10, show_default=True, metavar="N", help="Most results.")
@click.option("--all", "everywhere", is_flag=True, help="Search all wikis; a project named in QUERY comes first.")
@click.option("--since", metavar="D", callback=_date, help=f"Only from then on: {EXAMPLES}.")
@click.option("--until", metavar="D", callback=_date, help="Only from before then.")
@click.option("--assistant", type=click.Choice(ASSISTANTS, case_sensitive=False), help="Only from its sessions.")
@click.option("--file", default="", metavar="PATH", help="Only findings about it, and sessions that changed it.")
@click.option("--semantic", is_flag=True, help="Also match by meaning. Downloads a 23 MB model once.")
@folder_option
@json_option
def search(
    query: tuple[str, ...],
    label: str | None,
    limit: int,
    everywhere: bool,
    since: str,
    until: str,
    assistant: str | None,
    file: str,
    semantic: bool,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Search this project's findings and past conversations, in English or Chinese.

    Any word of QUERY matches. Findings that answer come first, and superseded ones last.

    \b
    Examples:
      compact search "flaky test macOS"
      compact search 缓存 --label decision
      compact search "why we dropped redis" --since 3mo --file src/cache
      compact search parseConfig --all --json
      compact search deploy --wiki ~/notes
    """
    from compact.wiki.places import all_wikis
    from compact.wiki.store import Wiki, search_all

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
    only = Filter(label=label or "", since=since, until=until, assistant=assistant or "", file=_in_project(file))
    if semantic:
        from compact.wiki.embeddings import search_by_meaning

        found = search_by_meaning(wikis, text, only, limit, tell)
    else:
        found = search_all(wikis, text, only, limit)
    if found and all(hit.is_weak for _, hit in found):
        tell("Nothing matches well. These hold only a small part of the query.")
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


def _in_project(file: str) -> str:
    """A file that exists or is given with its start is named from the project's top. All else is part of a path."""
    path, top = Path(os.path.normpath(Path(file).absolute())), project_root(Path.cwd())
    is_whole = os.path.lexists(path) or Path(file).is_absolute() or file.startswith(("./", "../"))
    return path.relative_to(top).as_posix() if file and is_whole and top in path.parents else file


def _point_out_mistyped_options(query: tuple[str, ...]) -> None:
    options = [name for parameter in search.params for name in parameter.opts]
    for word in (word for word in query if word.startswith("--")):
        from difflib import get_close_matches

        if close := get_close_matches(word.partition("=")[0].lower(), options, n=1, cutoff=0.8):
            warn(f"{word} is searched for as text. Did you mean the option {close[0]}?")


def _hit_json(folder: Path, hit: Hit) -> dict[str, Any]:
    found = {"snippet": hit.snippet, "spans": hit.spans, "score": hit.score, "text": hit.text, "line": hit.line}
    return page_json(folder, _dated(hit)) | found | {"weak": hit.is_weak}


def _dated(hit: Hit) -> Page:
    """A passage has a date of its own."""
    return replace(hit.page, date=hit.date or hit.page.date)


def _print_hit(folder: Path, hit: Hit, *, is_named: bool) -> None:
    say(hit.page.title, bold=True)
    name = folder / hit.page.path if is_named else hit.page.id or hit.page.path
    say(f"  {byline(_dated(hit))} · {name}{f':{hit.line}' * (hit.page.kind == CONVERSATION)}", dim=True)
    line, position = "", 0
    for start, end in hit.spans:
        line += harmless(hit.snippet[position:start]) + click.style(
            harmless(hit.snippet[start:end]), fg="yellow", bold=True
        )
        position = end
    click.echo(f"  {line}{harmless(hit.snippet[position:])}\n")
