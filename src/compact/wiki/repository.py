"""The wiki's own git repository: its write log, and how a team shares it. Pages never depend on it."""

import logging
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from compact.errors import CompactError
from compact.files import replace_file
from compact.wiki import glossary
from compact.wiki.redaction import redact

ATTRIBUTES = "# Lines that two people added are all kept.\n*.md merge=union\n.compact/filed.txt merge=union\n"
NO_REMOTE = "Name a git repository the first time, which may be empty: compact wiki sync REMOTE"
_OPTIONS = (
    f"core.hooksPath={os.devnull}",
    f"core.excludesFile={os.devnull}",
    "core.fsmonitor=false",
    "core.looseCompression=1",
    "core.autocrlf=false",
    "core.symlinks=false",
    "merge.renames=false",
    "commit.gpgSign=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
)
_FIRST_DATE = "2000-01-01T00:00:00Z"
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_LAST_SYNCED = ".git/synced-before-restart"
"""The remote's last commit that the pages had taken in when their history was started again."""
_LOCK_PATIENCE_SECONDS = 1
_PATHS_PER_CALL = 300

log = logging.getLogger(__name__)


class Pulled(NamedTuple):
    remote: str
    branch: str
    head: str
    """The remote's last commit. Empty if it has none."""
    changed: list[str]
    """The paths that the merge changed."""


def commit(folder: Path, message: str, may_commit: Callable[[str], bool]) -> None:
    """Commits what has changed, hand edits included. What cannot be committed now goes with the next update."""
    if not shutil.which("git"):
        return
    try:
        import git
    except ImportError as error:
        log.warning("git does not run, so %s has no write log: %s", folder, error)
        return
    try:
        if any((folder / ".git" / name).exists() for name in _UNFINISHED) or not _clear_locks(folder):
            return
        run = _runner(folder)
        is_new = not (folder / ".git/refs/heads/main").exists() and (
            not (folder / ".git/HEAD").exists() or not run("rev-list", "--all", "--max-count=1")
        )
        if is_new:
            _start(folder, run)
        changed = run("ls-files", "-z", "--modified", "--deleted", "--others", "--exclude-standard").split("\0")
        paths = [path for path in dict.fromkeys(changed) if path and may_commit(path)]
        for start in range(0, len(paths), _PATHS_PER_CALL):
            run("update-index", "--add", "--remove", "--", *paths[start : start + _PATHS_PER_CALL])
        if (is_new and paths) or run("diff", "--cached", "--name-only"):
            run("-c", f"maintenance.auto={not is_new}", "commit", "--quiet", "--message", message)
    except (git.GitError, OSError) as error:
        log.warning("The update of %s is on disk but not committed: %s", folder, error)


def pull(folder: Path, remote: str) -> Pulled:
    """The remote is remembered. A deleted page stays so."""
    if not shutil.which("git"):
        raise CompactError("Sharing a wiki needs git.")
    import git

    run = _runner(folder)
    known = run("remote", "get-url", "origin") if "origin" in run("remote").split() else ""
    if not (remote := str(Path(remote).absolute()) if remote and Path(remote).exists() else remote or known):
        raise CompactError(NO_REMOTE)
    try:
        heads = run("ls-remote", "--symref", "--", remote)
        run("remote", "set-url" if known else "add", "--", "origin", remote)
        default = re.match(r"ref: refs/heads/(\S+)", heads)
        branch = default[1] if default and f"\trefs/heads/{default[1]}\n" in f"{heads}\n" else "main"
        if f"\trefs/heads/{branch}\n" not in f"{heads}\n":
            return Pulled(remote, branch, "", [])
        run("fetch", "--quiet", "--no-tags", "origin", f"refs/heads/{branch}")
        if ".compact/filed.txt" not in (
            names := run("ls-tree", "-r", "--name-only", "FETCH_HEAD").splitlines()
        ) and any(
            not name.lower().startswith(("readme", "license", ".git")) and not name.endswith(".md") for name in names
        ):
            raise CompactError(f"{redact(remote)} holds something other than a wiki. Give it a repository of its own.")
        before = run("rev-parse", "HEAD")
        _merge(folder, run)
        changed = run("diff", "--name-only", "--no-renames", "-z", before, "HEAD").split("\0")
        return Pulled(remote, branch, run("rev-parse", "FETCH_HEAD"), changed)
    except git.GitCommandError as error:
        raise CompactError(f"Could not get the wiki from {redact(remote)}: {_complaint(error)}") from error


def push(folder: Path, branch: str) -> None:
    import git

    try:
        _runner(folder)("push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
    except git.GitCommandError as error:
        raise CompactError(f"Their pages are here, but yours were not sent: {_complaint(error)}") from error


def _merge(folder: Path, run: Callable[..., str]) -> None:
    import git

    merge = ("merge", "--quiet", "--no-edit", "--allow-unrelated-histories", "-m", "Merge")
    if (synced := folder / _LAST_SYNCED).exists():
        # Without this, all that the remote ever had would arrive as new, with the secrets that were taken out.
        if (known := synced.read_text("ascii")) in run("rev-list", "FETCH_HEAD").split():
            run(*merge, "--no-ff", "--strategy=ours", known)
        synced.unlink()
    try:
        # Two short pages look alike, and some versions of git look for renames although told not to.
        run(*merge, "--ff", "--strategy-option=find-renames=100%", "FETCH_HEAD")
    except git.GitCommandError:
        if not (folder / ".git/MERGE_HEAD").exists():
            raise
        for entry in filter(None, run("status", "--porcelain", "-z", "--no-renames").split("\0")):
            if entry[:2] in ("UU", "AA"):
                run("checkout", "--ours", "--", entry[3:])
                run("add", "--", entry[3:])
            elif "U" in entry[:2] or entry[:2] == "DD":
                run("rm", "--quiet", "--force", "--", entry[3:])
        run("commit", "--quiet", "--message", "Merge")


def _complaint(error: Exception) -> str:
    said = str(getattr(error, "stderr", "")).strip().removeprefix("stderr: ").strip("'")
    return redact(" ".join(said.split()))[:400]


def lines_ever_added(folder: Path, after: str = "") -> list[str]:
    """Without those of the commit `after` and its history."""
    if not (shutil.which("git") and (folder / ".git/HEAD").exists()):
        return []
    import git

    try:
        commits = [f"{after}..HEAD"] if after else ["--all"]
        patches = _runner(folder)("log", *commits, "--patch", "--unified=0", "--format=", "--no-color", "--", "*.md")
    except git.GitError:
        return []
    return [line[1:] for line in patches.splitlines() if line.startswith("+") and not line.startswith("+++")]


def restart_history(folder: Path) -> None:
    """Leaves the first commit, which all wikis share, and one with the pages as they are. The rest is erased."""
    run = _runner(folder)
    first = run("rev-list", "--max-parents=0", "HEAD").split()[-1]
    fresh = run("commit-tree", "HEAD^{tree}", "-p", first, "-m", "Start again without secrets")
    for synced in run("for-each-ref", "--merged=HEAD", "--format=%(objectname)", "refs/remotes").split()[:1]:
        replace_file(folder / _LAST_SYNCED, synced.encode())
    for ref in run("for-each-ref", "--format=%(refname)").split():
        run("update-ref", "--no-deref", "-d", ref)
    run("update-ref", "HEAD", fresh)
    for name in ("ORIG_HEAD", "FETCH_HEAD"):
        (folder / ".git" / name).unlink(missing_ok=True)
    run("reflog", "expire", "--expire=now", "--all")
    run("gc", "--quiet", "--prune=now")


def _start(folder: Path, run: Callable[..., str]) -> None:
    """Every wiki begins with the very same commit, so that any two of them can be merged."""
    run("-c", "init.defaultBranch=main", "init", "--quiet", "--template=")
    drafts = folder / ".git/first"
    for path, text in ((".gitattributes", ATTRIBUTES), (glossary.PATH, glossary.FIRST_TEXT)):
        replace_file(drafts / path, text.encode())
    run("-C", drafts, "add", ".", GIT_WORK_TREE=str(drafts))
    shutil.rmtree(drafts)
    dates = {"GIT_AUTHOR_DATE": _FIRST_DATE, "GIT_COMMITTER_DATE": _FIRST_DATE}
    run("-c", "maintenance.auto=false", "commit", "--quiet", "--message", "Start the wiki", **dates)


def _runner(folder: Path) -> Callable[..., str]:
    import git

    identity = {"NAME": "compact", "EMAIL": "compact@localhost"}
    # We may be running under a git hook, whose variables point at the user's repository.
    places = {"DIR": ".git", "COMMON_DIR": ".git", "INDEX_FILE": ".git/index", "OBJECT_DIRECTORY": ".git/objects"}
    environment = {f"GIT_{name}": str(folder / place) for name, place in {**places, "WORK_TREE": ""}.items()}
    environment |= {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    program = ["git", *(word for option in _OPTIONS for word in ("-c", option))]

    def run(*arguments: object, **variables: str) -> str:
        command = [*program, *map(str, arguments)]
        return str(git.Git(folder).execute(command, env={**environment, **variables}, umask=0o077))

    return run


def _clear_locks(folder: Path) -> bool:
    """Removes the locks of a git that was killed. False if one is still at work here."""
    for lock in [*folder.glob(".git/*.lock"), *folder.glob(".git/refs/heads/**/*.lock")]:
        with suppress(FileNotFoundError):
            time.sleep(min(max(lock.stat().st_mtime + _LOCK_PATIENCE_SECONDS - time.time(), 0), _LOCK_PATIENCE_SECONDS))
            if _git_runs_in(folder):
                return False
            lock.unlink()
    return True


def _git_runs_in(folder: Path) -> bool:
    import psutil

    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if (process.info["name"] or "").startswith("git") and Path(process.cwd()) == folder.resolve():
                return True
    return False
