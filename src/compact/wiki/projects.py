"""Which project a folder is. A repository keeps its wiki wherever it moves, and whatever takes its place gets another.

For each path we record the projects that have been there. Hooks ask, so git is run only when something has changed.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import TypedDict

from compact.files import replace_file
from compact.locations import state_dir

_GIT_SECONDS = 2
_WORKTREES_BESIDE = re.compile(r"[-._]+worktrees[/\\].*")
# Where Codex, Cursor and Conductor put the worktrees of all projects.
_WORKTREES_ELSEWHERE = re.compile(r"/\.codex/worktrees/[^/]+/([^/]+)|/(?:worktrees|conductor/workspaces)/([^/]+)/[^/]+")


class Tenant(TypedDict):
    wiki: str
    """Its folder's name."""
    since: float
    mark: str
    """Of its `.git`. It survives a rename. Empty for a folder that is no repository."""
    root: str
    """Its first commit."""
    remote: str
    """A hash of its origin's address."""
    stamp: str


def wiki_name(project: Path, at: float = 0, branch: str = "") -> str:
    """With `at`, of the project that was there at that time. `branch` helps to place a worktree that is gone."""
    tenants = _tenants(project)
    if project.is_dir():
        mark, stamp = _mark(project), _stamp(project)
        last = tenants[-1] if tenants else None
        if not last or (last["mark"], last["stamp"]) != (mark, stamp) or (mark and not last["root"]):
            tenants = _identify(project, tenants)
    elif not tenants:
        name = _former_home(project, branch) or path_name(project)
        _record(project, tenants := [Tenant(wiki=name, since=0, mark="", root="", remote="", stamp="")])
    return next((one for one in reversed(tenants) if not at or one["since"] <= at), tenants[0])["wiki"]


def path_name(project: Path, salt: str = "") -> str:
    """Without salt, the name that a wiki had when projects were known by their path alone."""
    name = re.sub(r"[^\w.-]+", "-", project.name).strip(".-")[:40] or "root"
    return f"{name}-{short_hash(f'{project}{salt}', 3)}"


def split_off(wiki: str) -> list[str]:
    """The names under which other paths of that project may have wikis of their own."""
    known = list(_everyone())
    names = {path_name(path) for path, tenant in known if tenant["wiki"] == wiki}
    return sorted(names - {tenant["wiki"] for _, tenant in known})


def short_hash(text: str | Path, size_bytes: int) -> str:
    return blake2b(os.fsencode(text), digest_size=size_bytes).hexdigest()


def _identify(project: Path, tenants: list[Tenant]) -> list[Tenant]:
    new = Tenant(wiki="", since=0, mark=_mark(project), root="", remote="", stamp=_stamp(project))
    if new["mark"]:
        new["root"] = _git(project, "rev-list", "--first-parent", "--max-parents=0", "HEAD")
        new["remote"] = _address(_git(project, "config", "--local", "--get", "remote.origin.url"))
    if tenants and (not tenants[-1]["mark"] or _is_same(tenants[-1], new)):
        new["wiki"], new["since"] = tenants[-1]["wiki"], tenants[-1]["since"]
        now = [*tenants[:-1], new]
    else:
        known = [tenant for _, tenant in _everyone()]
        is_taken = any(tenant["wiki"] == path_name(project) for tenant in known)
        own = path_name(project, f" {new['mark']} {len(tenants)}" * is_taken)
        new["wiki"] = next((tenant["wiki"] for tenant in known if _is_same(tenant, new)), own)
        new["since"] = _arrival(project, tenants[-1]) if tenants else 0
        now = [*tenants, new]
    if now != tenants:
        _record(project, now)
    for pointer in project.glob(".git/worktrees/*/gitdir"):
        with suppress(OSError):
            worktree = (pointer.parent / os.fsdecode(pointer.read_bytes()).strip()).resolve().parent
            _record(worktree, [new | {"since": 0}])
    return now


def _is_same(one: Tenant, other: Tenant) -> bool:
    """Projects that were started from one template share their first commit, but not their origin."""
    if one["mark"] == other["mark"] != "":
        return True
    if one["remote"] and other["remote"]:
        return one["remote"] == other["remote"]
    return one["root"] == other["root"] not in ("", "?")


def _former_home(gone: Path, branch: str) -> str:
    """The wiki of the project of which a deleted folder was a part or a worktree."""
    for parent in gone.parents:
        if (tenants := _tenants(parent)) and tenants[-1]["mark"]:
            return tenants[-1]["wiki"]
    if (beside := Path(_WORKTREES_BESIDE.sub("", str(gone)))) != gone:
        return wiki_name(beside)
    if named := _WORKTREES_ELSEWHERE.search(gone.as_posix()):
        name = named[1] or named[2]
        wikis = {tenant["wiki"] for path, tenant in _everyone() if path.name == name}
        return wikis.pop() if len(wikis) == 1 else path_name(Path(gone.as_posix()[: named.start()], "worktrees", name))
    # `git worktree add ../app-login login`. Another project called app-login would not be on such a branch.
    for dash in re.finditer(r"[-_.]", gone.name) if branch else ():
        main, rest = gone.with_name(gone.name[: dash.start()] or "-"), gone.name[dash.end() :]
        is_its_branch = branch not in ("main", "master") and (main / ".git/logs/refs/heads" / branch).is_file()
        is_named_so = len(rest) > 1 and re.sub(r"\W", "-", branch).endswith(re.sub(r"\W", "-", rest))
        if (is_its_branch or is_named_so) and ((main / ".git").is_dir() or _tenants(main)):
            return wiki_name(main)
    return ""


def _mark(project: Path) -> str:
    """A deleted folder's inode is soon used again, so the time of a file that git writes only once is added."""
    git = _git_dir(project)
    with suppress(OSError):
        once = next((git / name for name in ("description", "info/exclude") if (git / name).exists()), git / "config")
        return f"{git.stat().st_ino} {once.stat().st_mtime_ns}"
    return ""


def _stamp(project: Path) -> str:
    files = (_git_dir(project) / name for name in ("config", "worktrees"))
    return " ".join(str(file.stat().st_mtime_ns) for file in files if file.exists())


def _git_dir(project: Path) -> Path:
    """A submodule's is named in a file, and a bare repository is its own."""
    with suppress(OSError, ValueError):
        return project / os.fsdecode((project / ".git").read_bytes()).removeprefix("gitdir:").strip()
    return project if (project / "HEAD").is_file() and (project / "objects").is_dir() else project / ".git"


def _arrival(project: Path, before: Tenant) -> float:
    """When it was made, if that was here. A repository that was moved here is older than the one it replaces."""
    made, earlier = (int(mark.partition(" ")[2] or 0) / 1e9 for mark in (_mark(project), before["mark"]))
    return made if made > earlier else min(project.stat().st_ctime, time.time())


def _git(project: Path, *arguments: str) -> str:
    import subprocess

    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", f"--git-dir={_git_dir(project)}", *arguments]
    try:
        ran = subprocess.run(
            command, env=environment, capture_output=True, stdin=subprocess.DEVNULL, timeout=_GIT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return "?"
    return os.fsdecode(ran.stdout).strip() if not ran.returncode else ""


def _address(url: str) -> str:
    """The same over SSH and HTTPS. A path on this machine is none."""
    found = re.fullmatch(r"(?:\w+://)?(?:[^@/]*@)?([\w.-]{2,})(?::\d+)?[:/]+(.+?)(?:\.git)?/?", url.lower())
    return short_hash(f"{found[1]}/{found[2]}", 8) if found and ":" in url and not url.startswith("file:") else ""


def _file(project: Path) -> Path:
    return state_dir() / "projects" / f"{short_hash(project, 8)}.json"


def _read(file: Path) -> tuple[Path, list[Tenant]]:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads(file.read_bytes())
        if all(one.keys() >= Tenant.__annotations__.keys() for one in stored["projects"]):
            return Path(stored["path"]), stored["projects"]
    return Path(), []


def _tenants(project: Path) -> list[Tenant]:
    return _read(_file(project))[1]


def _everyone() -> Iterator[tuple[Path, Tenant]]:
    for path, tenants in map(_read, sorted(state_dir().glob("projects/*.json"))):
        yield from ((path, tenant) for tenant in tenants)


def _record(project: Path, tenants: list[Tenant]) -> None:
    with suppress(OSError):
        replace_file(_file(project), json.dumps({"version": 1, "path": str(project), "projects": tenants}).encode())
