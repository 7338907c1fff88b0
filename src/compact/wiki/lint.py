"""What is wrong in a wiki. Nothing here changes it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from msgspec import Struct

from compact.wiki.claims import claim_of, dispute, is_same
from compact.wiki.files import stamps
from compact.wiki.findings import LABELS, SEARCH_LABELS, Page
from compact.wiki.parser import Parsed, has_secret, parse_file
from compact.wiki.scrubbing import history_has_secret
from compact.wiki.terms import PATH

_WIKILINK = re.compile(r"\[\[([^\[\]|#]{1,200})(?:[|#][^\[\]]{0,200})?\]\]")
_CURE = "To remove it: compact wiki lint --fix"
_NOT_SOURCE = ("node_modules", "__pycache__")


class PageProblem(Struct, frozen=True):
    path: str
    kind: str
    """`unreadable`, `secret`, `label`, `broken-link`, `duplicate` or `missing-file`."""
    message: str


def lint(folder: Path, project: Path | None = None) -> list[PageProblem]:
    """With the `project`, also finds findings about files that are gone."""
    parsed = [parse_file(folder, path) for path in sorted(stamps(folder))]
    current = [one.page for one in parsed if one.page.is_finding and one.page.status != "superseded"]
    problems = [*_page_problems(folder, parsed), *_broken_links(folder, parsed), *_duplicates(current)]
    if history_has_secret(folder):
        problems.append(PageProblem(".git", "secret", f"Its history seems to hold a secret. {_CURE}"))
    if project and project.is_dir():
        problems += _missing_files(project, current)
    return sorted(problems, key=lambda problem: problem.path)


def _page_problems(folder: Path, parsed: list[Parsed]) -> Iterator[PageProblem]:
    for one in parsed:
        page = one.page
        if page.problem:
            yield PageProblem(page.path, "unreadable", f"Left as it is, because {page.problem}.")
        if os.access(folder / page.path, os.R_OK) and has_secret(folder / page.path):
            yield PageProblem(page.path, "secret", f"It seems to hold a secret, so compact does not commit it. {_CURE}")
        if page.label and page.label not in SEARCH_LABELS:
            yield PageProblem(page.path, "label", f"Its label {page.label!r} is not one of: {', '.join(LABELS)}.")


def _broken_links(folder: Path, parsed: list[Parsed]) -> Iterator[PageProblem]:
    pages = [one.page for one in parsed]
    names = {name.lower() for page in pages for name in (page.id, page.path, PurePosixPath(page.path).stem)}
    names |= {name.removesuffix(".md") for name in names}
    for one in parsed:
        page, here = one.page, (folder / one.page.path).parent
        targets = (unquote(re.split("[#?]", link)[0]) for link in one.links if not re.match(r"[\w+.-]+:|/", link))
        # A conversation may have expired, or be on someone else's machine.
        broken = [one for one in targets if not os.path.lexists(here / one) and "../conversations/" not in one]
        named = [name.strip() for name in _WIKILINK.findall(re.sub("`[^`]*`", "", page.statement)) if not page.id]
        broken += [name for name in (*named, *page.superseded_by, *page.contested_by) if name.lower() not in names]
        for target in dict.fromkeys(broken):
            yield PageProblem(page.path, "broken-link", f"It links to {target}, which does not exist.")


def _duplicates(pages: list[Page]) -> Iterator[PageProblem]:
    claims = {page: claim_of(page.statement) for page in pages}
    marks = {page: claim.marks for page, claim in claims.items()}
    having: dict[str, list[Page]] = defaultdict(list)
    for page in pages:
        # Pages that say the same share three quarters of their words, so they share one of any larger rest.
        rarest = sorted(marks[page], key=lambda mark: len(having[mark]))[: len(marks[page]) // 4 + 1]
        for other in dict.fromkeys(other for mark in rarest for other in having[mark]):
            is_alike = page.title == other.title if page.label == "command" else is_same(marks[page], marks[other])
            if is_alike and not dispute(claims[page], claims[other]):
                yield PageProblem(page.path, "duplicate", f"It says the same as {other.path}.")
                break
        for mark in marks[page]:
            having[mark].append(page)


def _missing_files(project: Path, pages: list[Page]) -> Iterator[PageProblem]:
    """A finding may name a file by the end of its path only, so the whole project is looked through."""
    by_name: dict[str, list[str]] = defaultdict(list)
    for place, folders, names in os.walk(project):
        folders[:] = [name for name in folders if name != ".git" and name not in _NOT_SOURCE]
        for name in names:
            by_name[name].append(Path(place, name).as_posix())
    for page in pages:
        named = dict.fromkeys(path for text in page.terms or [page.statement] for path in PATH.findall(text))
        for path in named:
            is_in_project = not path.startswith(("/", "~", "..")) and not re.fullmatch(r"[A-Z]\w+\.js", path)
            ending = f"/{path.removeprefix('./')}"
            if is_in_project and not any(file.endswith(ending) for file in by_name[PurePosixPath(path).name]):
                yield PageProblem(page.path, "missing-file", f"It is about {path}, which is not in the project.")
