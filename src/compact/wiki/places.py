"""Which folder is a project's wiki, and where we keep what is derived from it."""

import os
import re
from pathlib import Path

from compact.errors import CompactError
from compact.locations import main_checkout, project_root, state_dir, wikis_dir
from compact.wiki.projects import short_hash, wiki_name


def wiki_folder(cwd: Path | str, inside: str = "", *, at: float = 0, branch: str = "") -> Path:
    """`inside` is `WikiSettings.dir`. Every worktree, clone and subfolder of a repository gets the same answer.

    For a past session, `at` is its time and `branch` its branch.
    """
    project = main_checkout(cwd)
    if not inside or not project.is_dir():
        return wikis_dir() / wiki_name(project, at, branch)
    folder = Path(os.path.realpath(project / inside)) if inside.isprintable() else project
    if inside.startswith("~") or project not in folder.parents or ".git" in _parts_below(project, folder):
        raise CompactError(f"wiki.dir must name a folder inside {project}, such as docs/wiki. It is {inside!r}.")
    return folder


def is_ours(folder: Path) -> bool:
    """Whether the wiki lies in our state. Anywhere else, commits are the user's business."""
    return folder.parent == wikis_dir()


def cache_dir(folder: Path) -> Path:
    """Holds the search index, the brief and the lock, so that reading a wiki never writes into it."""
    return state_dir() / "wiki-cache" / short_hash(Path(os.path.realpath(folder)), 8)


def address_file(folder: Path) -> Path:
    """Written with a wiki's first update. It is how `all_wikis` finds those inside projects."""
    return cache_dir(folder) / "address"


def birth_stamp(folder: Path) -> int:
    """Changes when a wiki is deleted and started again: this file is written only then."""
    try:
        return (folder / ".gitattributes").stat().st_mtime_ns
    except OSError:
        return 0


def all_wikis() -> list[Path]:
    written = (Path(os.fsdecode(file.read_bytes())) for file in state_dir().glob("wiki-cache/*/address"))
    return sorted(
        {folder.resolve(): folder for folder in (*written, *wikis_dir().glob("*")) if folder.is_dir()}.values()
    )


def without_project(query: str, folder: Path) -> str:
    """The query, less the name of the project whose wiki that is."""
    name = folder.name.rpartition("-")[0] if is_ours(folder) else project_root(folder).name
    # A short plain name, such as "cli" or "skills", is as often just a word. It needs "in" or "for" before it.
    lead = r"(?:\b(?:in|for|of) )" + ("" if name.isalpha() and len(name) < 8 else "?")
    spelling = "[-_ ]".join(map(re.escape, re.split("[-_]", name)))
    return re.sub(rf"(?ai){lead}(?<![\w/-]){spelling}(?![\w/-])", " ", query) if name else query


def _parts_below(project: Path, folder: Path) -> list[str]:
    return [part.lower() for part in folder.relative_to(project).parts]
