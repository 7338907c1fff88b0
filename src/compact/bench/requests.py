"""Finds the requests between two releases: the changelog's items, or else the commits' titles."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from compact.bench.changelog import Section, sections_of
from compact.bench.commit_titles import titles_between
from compact.bench.git import Entries, Repository
from compact.bench.versions import Version, version_in
from compact.errors import CompactError

FROM_COMMITS = "the titles of pull requests and commits"
MAX_CHANGELOG_BYTES = 4 * 2**20
MAX_CHANGELOG_LINES = 50_000
_NAMES = ("change[-_]?log", "changes", "history", "news", "release[-_]?notes", "releases", "whats[-_]?new")
_CURE = "Name it with --changelog: a path in the target, or a UTF-8 file of your own with a heading for each release."


class Side(NamedTuple):
    commit: str
    entries: Entries
    version: Version | None


def side_of(repository: Repository, ref: str, commit: str) -> Side:
    """Its version is that of a tag. A branch named 2.0.x is not the release 2.0."""
    tags = repository.line("tag", "--points-at", commit).split()
    named = [tag for tag in tags if tag == ref.removeprefix("refs/tags/")]
    return Side(commit, repository.entries(commit), max(filter(None, map(version_in, named or tags)), default=None))


def find_requests(
    repository: Repository, base: Side, target: Side, changelog: str, is_for_tests: Callable[[str], bool]
) -> tuple[str, list[str]]:
    """Where they come from, and the requests, oldest first."""
    paths = [changelog.removeprefix("./")] if changelog else _candidates(target.entries)
    for path in paths:
        sections = _sections(repository, target.entries, path) if path in target.entries else _own_sections(path)
        earlier = [found for name in {path, *_candidates(base.entries)} for found in _at_base(repository, base, name)]
        if items := _between(earlier, sections, base.version, target.version):
            return path, items
    if not changelog and (titles := titles_between(repository, base.commit, target.commit, is_for_tests)):
        return FROM_COMMITS, titles
    if not paths:
        raise CompactError(f"The target has no changelog, and no commit between the releases changes source. {_CURE}")
    raise CompactError(f"{', '.join(paths)}: no items were found between these two releases. {_CURE}")


def _between(
    earlier: list[Section], sections: list[Section], base: Version | None, target: Version | None
) -> list[str]:
    released = [section.version for section in sections if section.version]
    newest_at_base = max((section.version for section in earlier if section.version), default=None)

    def is_after_base(section: Section) -> bool:
        if section.version is None:
            return True
        # An untagged base may lie in the middle of the work on its changelog's newest release.
        return section.version > base if base else newest_at_base is None or section.version >= newest_at_base

    def is_in_target(section: Section) -> bool:
        if section.version is None:
            return target not in released
        # A release candidate's changes are often listed under the final release.
        return (
            target is None or section.version <= target or (target not in released and section.version[0] == target[0])
        )

    chosen = [section for section in reversed(sections) if is_after_base(section) and is_in_target(section)]
    chosen.sort(key=lambda section: (section.version is None, section.version or ()))
    done = {_words(item) for section in earlier if is_after_base(section) for item in section.items}
    return list(dict.fromkeys(item for section in chosen for item in section.items if _words(item) not in done))


def _words(item: str) -> str:
    return " ".join(item.split())


def _candidates(entries: Entries) -> list[str]:
    """The likeliest first."""
    found = (
        (path.count("/"), rank, path)
        for rank, name in enumerate(_NAMES)
        for path, entry in entries.items()
        if entry.is_file and re.fullmatch(rf"(docs?/(\w+/)?)?{name}(\.(md|markdown|rst|txt))?", path, re.IGNORECASE)
    )
    return [path for _, _, path in sorted(found)]


def _at_base(repository: Repository, base: Side, path: str) -> list[Section]:
    return _sections(repository, base.entries, path) if path in base.entries else []


def _sections(repository: Repository, entries: Entries, path: str) -> list[Section]:
    _check_size(path, repository.size_bytes(entries[path]))
    return _parsed(path, repository.content(entries[path]))


def _own_sections(path: str) -> list[Section]:
    if not Path(path).is_file():
        raise CompactError(f"{path} is neither in the target nor a file here.")
    _check_size(path, Path(path).stat().st_size)
    return _parsed(path, Path(path).read_bytes())


def _check_size(path: str, size_bytes: int) -> None:
    if size_bytes > MAX_CHANGELOG_BYTES:
        raise CompactError(f"{path} is larger than 4 MiB, which is the limit for a changelog.")


def _parsed(path: str, content: bytes) -> list[Section]:
    if content.count(b"\n") > MAX_CHANGELOG_LINES:
        raise CompactError(f"{path} has more than {MAX_CHANGELOG_LINES:,} lines, which is the limit for a changelog.")
    is_markdown = PurePosixPath(path).suffix.lower() in (".md", ".markdown")
    try:
        return sections_of(content.decode("utf-8-sig", "replace"), is_markdown=is_markdown)
    except RecursionError as error:
        raise CompactError(f"{path} is nested too deeply to be a changelog.") from error
