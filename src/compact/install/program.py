"""How an assistant is to start us: by absolute path, since its PATH may not be the user's."""

import os
import re
import shlex
import sys

from compact.locations import state_dir


def command(*arguments: str) -> list[str]:
    # Without -P, a project's own json.py or compact/ would be imported, because hooks run in the project's folder.
    return [sys.executable, "-P", "-m", "compact", *arguments]


def is_started_by(text: str) -> bool:
    """Whether a script or a manifest holds our command, as words or as a list."""
    return bool(re.search(r"-P\W+m\W+compact\b", text))


def environment() -> dict[str, str]:
    """What `command` needs in order to find the state that we use now."""
    return {"COMPACT_HOME": str(state_dir())} if os.environ.get("COMPACT_HOME") else {}


def shell_command(*arguments: str) -> str:
    """Both as one line for a POSIX shell. It succeeds even after we have been removed."""
    variables = "".join(f"{name}={shlex.quote(value)} " for name, value in environment().items())
    return f"{variables}{shlex.join(command(*arguments))} || true"
