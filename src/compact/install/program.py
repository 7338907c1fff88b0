"""How an assistant is to start us: by absolute path, since its PATH may not be the user's."""

import os
import re
import shlex
import sys

from compact import system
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


def shell_command(*arguments: str, prefers_bash: bool = False) -> str:
    """Both as one line, which succeeds even after we have been removed.

    On Windows clients give it to PowerShell, except one that `prefers_bash` where Git has brought that.
    """
    python, *words = command(*arguments)
    if system.IS_WINDOWS and not (prefers_bash and system.posix_shell()):
        # Windows PowerShell 5 has no ||.
        variables = "".join(f"Set-Item Env:{name} {_literal(value)}; " for name, value in environment().items())
        return f"{variables}try {{ & {_literal(python)} {' '.join(words)} }} catch {{}}; exit 0"
    variables = "".join(f"{name}={shlex.quote(value)} " for name, value in environment().items())
    return f"{variables}{shlex.join([python.replace(os.sep, '/'), *words])} || true"


def _literal(text: str) -> str:
    """PowerShell takes typographic quotes for plain ones."""
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
