"""What `search` and `wiki` share: finding the wiki, and describing a page."""

import sys
from pathlib import Path
from typing import Any

import click

from compact.cli.output import tell, warn
from compact.errors import CompactError
from compact.learning.freshness import is_fresh
from compact.wiki import news
from compact.wiki.findings import SEARCH_LABELS, Page, age_seconds
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from compact.wording import duration

_CATCH_UP_SECONDS = 1.5

label_option = click.option(
    "--label",
    type=click.Choice(SEARCH_LABELS, case_sensitive=False),
    metavar="L",
    help=f"One of: {', '.join(SEARCH_LABELS)}.",
)
folder_option = click.option(
    "--wiki",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Any folder of markdown, in place of this project's wiki.",
)


def open_wiki(folder: Path | None) -> Wiki:
    if folder:
        return Wiki(folder.absolute())
    from compact.config import load_config

    return Wiki(wiki_folder(Path.cwd(), load_config(Path.cwd()).wiki.dir))


def caught_up(folder: Path | None) -> None:
    """Learns from the sessions that have ended since. The pages can be read even if that fails."""
    if not (folder and is_fresh(folder)):
        _learn(folder)
    for line in news.take(folder) if folder and sys.stderr.isatty() else ():
        tell(line)


def _learn(folder: Path | None) -> None:
    from compact.learning.sessions import learn_briefly
    from compact.workspace import open_workspace

    try:
        with open_workspace(wait_seconds=_CATCH_UP_SECONDS) as workspace:
            if not learn_briefly(workspace, folder, _CATCH_UP_SECONDS):
                tell("Some sessions have not been read yet. To read them all: compact watch --once")
    except CompactError as error:
        warn(f"The newest sessions were not read. {error}")


def byline(page: Page) -> str:
    status = page.status if page.status != "active" else ""
    return " · ".join(
        filter(None, (page.label or page.kind or "page", page.evidence or page.assistant, status, age(page)))
    )


def age(page: Page) -> str:
    seconds = age_seconds(page.date)
    return "" if seconds is None else f"{duration(seconds)} ago"


def page_json(folder: Path, page: Page) -> dict[str, Any]:
    fields = {name: getattr(page, name) for name in Page.__struct_fields__}
    return fields | {"path": str(folder / page.path), "wiki": str(folder), "age_seconds": age_seconds(page.date)}
