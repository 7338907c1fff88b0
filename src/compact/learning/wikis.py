"""The wikis, for someone who looks through them."""

import math
import re
from pathlib import Path

from compact.config import load_config
from compact.wiki.findings import Hit
from compact.wiki.places import all_wikis, is_ours, wiki_folder
from compact.wiki.store import Wiki
from compact.workspace import Workspace

_MOST_HITS = 30


def wikis_near(cwd: str) -> list[Path]:
    """The wiki of the project in that folder, or else in ours, and then every other."""
    folder = Path(cwd) if Path(cwd).is_absolute() else Path.cwd()
    own = wiki_folder(folder, load_config(folder).wiki.dir)
    return [own, *(other for other in all_wikis() if other.resolve() != own.resolve())]


def name_of(folder: Path) -> str:
    return re.sub(r"-[0-9a-f]+$", "", folder.name) if is_ours(folder) else "/".join(folder.parts[-3:])


def catch_up_wiki(workspace: Workspace, folder: Path) -> None:
    """Learns from the project's ended sessions, with no model, and indexes the pages."""
    from compact.learning.sessions import learn_briefly

    learn_briefly(workspace, folder, math.inf)
    Wiki(folder).refresh()


def hits_in(wiki: Wiki, query: str, label: str, *, rereads: bool) -> list[Hit]:
    """Without a query, every page, the newest first. A query looks at the folder again only if it `rereads`."""
    if not query.strip():
        return [Hit(page=page, score=0, snippet="", spans=(), matched_words=frozenset()) for page in wiki.pages(label)]
    if rereads:
        wiki.refresh()
    return wiki.search(query, label, _MOST_HITS, typing=True)
