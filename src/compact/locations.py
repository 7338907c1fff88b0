"""Where our own state lives. Nothing here creates a folder."""

import os
import re
from pathlib import Path

PROJECT_FILE = ".compact.toml"

_NESTED_WORKTREE = re.compile(r"[/\\](?:\.claude[/\\]worktrees|\.worktrees)[/\\].*")


def state_dir() -> Path:
    if home := os.environ.get("COMPACT_HOME"):
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("compact", appauthor=False)


def config_file() -> Path:
    if os.environ.get("COMPACT_HOME"):
        return state_dir() / "config.toml"
    import platformdirs

    return platformdirs.user_config_path("compact", appauthor=False) / "config.toml"


def ledger_file() -> Path:
    return state_dir() / "ledger.db"


def controls_file() -> Path:
    return state_dir() / "controls.json"


def undo_file() -> Path:
    """Its time is when a cut was last undone."""
    return state_dir() / "undone"


def log_file() -> Path:
    return state_dir() / "compact.log"


def wikis_dir() -> Path:
    return state_dir() / "wikis"


def views_dir(assistant: str) -> Path:
    return state_dir() / "views" / assistant


def project_root(folder: Path) -> Path:
    """The top of the git checkout that holds `folder`, or the folder itself."""
    return next((place for place in (folder, *folder.parents) if os.path.lexists(place / ".git")), folder)


def main_checkout(cwd: Path | str) -> Path:
    """The checkout that a worktree belongs to, read from git's own files so that no process is started."""
    top = project_root(Path(os.path.realpath(cwd)))
    try:
        git_dir = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir:").strip()
        common = (git_dir / os.fsdecode((git_dir / "commondir").read_bytes()).strip()).resolve()
    except (OSError, ValueError):
        # Not a worktree, or one that has been removed since: then only its path tells.
        return top if (top / ".git").is_dir() else Path(_NESTED_WORKTREE.sub("", str(top)))
    return common.parent if common.name.startswith(".") else common


def heard_file(assistant: str) -> Path:
    """Its time is when this assistant last called a hook."""
    return state_dir() / "heard" / assistant
