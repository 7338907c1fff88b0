"""The wikis, for someone who looks through them."""

import math
import re
from pathlib import Path

from compact.config import load_config
from compact.errors import CompactError
from compact.wiki.filters import parted
from compact.wiki.findings import Filter, Hit, Page
from compact.wiki.places import all_wikis, is_ours, wiki_folder
from compact.wiki.store import Wiki
from compact.workspace import Workspace, open_workspace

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


def page_named(wiki: Wiki, name: str) -> tuple[Wiki, Page]:
    """A page of this wiki, or else any session of the ledger, with the wiki that it belongs to."""
    try:
        return wiki, wiki.find(name)
    except CompactError as error:
        from compact.learning.sessions import folder_of
        from compact.sessions.lookup import find_session

        with open_workspace() as workspace:
            try:
                session = find_session(workspace, name)
            except CompactError:
                raise error from None
            page = Page(path="", title=session.id, kind="session", assistant=session.assistant, session=session.id)
            return Wiki(folder_of(workspace, session)), page


def hits_in(wiki: Wiki, query: str, label: str, *, rereads: bool) -> list[Hit]:
    """Without a query, every page, the newest first. A query looks at the folder again only if it `rereads`."""
    try:
        words, only = parted(query, label)
    except CompactError:
        # It may be only half typed.
        words, only = query, Filter(label=label)
    if not words.strip():
        pages = wiki.pages(only.label)
        return [Hit(page=page, score=0, snippet="", spans=(), matched_words=frozenset()) for page in pages]
    if rereads:
        wiki.refresh()
    return wiki.search(words, only, _MOST_HITS, typing=True)
