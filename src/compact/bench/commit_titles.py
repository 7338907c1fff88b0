"""Requests for a repository without a changelog: the titles of its pull requests and commits."""

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from compact.bench.changelog import without_references
from compact.bench.git import Repository
from compact.errors import CompactError

MAX_COMMITS = 2_000
_MERGE = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag|commit)\b")
_NUMBER = re.compile(r"^Merged (PR \d+:|in \S+)\s*|\s*\((pull request )?[#!]\d+\)$")
_REVERTED = re.compile(r"This reverts commit ([0-9a-f]{40,64})")
_NOT_CODE = re.compile(
    r"(^|/)(\.[^/]+|docs?)(/|$)|\.(md|markdown|rst|lock)$|(^|/)(licen[cs]e|requirements|package-lock)[^/]*$", re.I
)
_ONLY_A_VERSION = re.compile(
    r"(\w+(\(\w+\))?: )?((release|prepare|bump|start|version|to|for)\W+)*v?\d+(\.\w+)+\W*", re.IGNORECASE
)


class _Commit(NamedTuple):
    id: str
    parents: list[str]
    subject: str
    body: str


def is_code(path: str) -> bool:
    """Not documentation, a lock file or the settings of a tool."""
    return not _NOT_CODE.search(path)


def titles_between(repository: Repository, base: str, target: str, is_for_tests: Callable[[str], bool]) -> list[str]:
    """Oldest first. A change that was reverted, or that touched no source, is no request."""
    if int(repository.line("rev-list", "--count", f"{base}..{target}")) > MAX_COMMITS:
        raise CompactError(f"More than {MAX_COMMITS:,} commits lie between these releases. Choose closer ones.")
    changes = dict(_changes(repository, base, target))
    for commit in reversed([*changes]):
        if commit in changes and (found := _REVERTED.search(changes[commit].body)) and found[1] in changes:
            del changes[commit], changes[found[1]]
    titles = (
        without_references(_NUMBER.sub("", commit.subject))
        for commit in changes.values()
        if any(is_code(path) and not is_for_tests(path) for path in _paths(repository, commit))
    )
    return list(dict.fromkeys(title for title in titles if title and not _ONLY_A_VERSION.fullmatch(title)))


def _changes(repository: Repository, base: str, tip: str, *seen: str) -> Iterator[tuple[str, _Commit]]:
    """A merge that gives its pull request's title is one change. Any other merge stands for its commits."""
    form = ("--first-parent", "--reverse", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%P%n%s%n%b")
    log = repository.run("log", *form, tip, "--not", base, *seen, "--").decode(errors="replace")
    for record in filter(None, log.split("\0")):
        commit_id, parents, subject, body = record.split("\n", 3)
        commit = _Commit(commit_id, parents.split(), subject, body)
        names_request = subject.startswith("Merge pull request") or "See merge request" in body
        if len(commit.parents) < 2 or not _MERGE.match(subject):
            yield commit.id, commit
        elif names_request and (title := body.strip().partition("\n")[0]) and "See merge request" not in title:
            yield commit.id, commit._replace(subject=title)
        else:
            for merged in commit.parents[1:]:
                yield from _changes(repository, base, merged, commit.parents[0], *seen)


def _paths(repository: Repository, commit: _Commit) -> list[str]:
    listed = repository.run(
        "diff-tree", "-r", "-z", "--root", "--name-only", "--no-commit-id", *commit.parents[:1], commit.id
    )
    return [path for path in os.fsdecode(listed).split("\0") if path]
