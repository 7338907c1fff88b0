"""Where Windows differs from Linux and macOS. Hooks import this, so it stays light."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

IS_WINDOWS = sys.platform == "win32"

_OUR_COMMAND = (
    r"(?<![\w./\\-])compact(?= (?:apply|bench|doctor|epochs|handoff|install|pause|pin|proxy|recall|report|run|search"
    r"|simulate|tune|undo|uninstall|unpause|unpin|watch|wiki)\b(?!\.))"
)
_WINDOWS_VARIABLES = ("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROGRAMFILES", "PROGRAMDATA")
_NEW_PROCESS_GROUP, _NO_WINDOW = 0x200, 0x8000000


def with_our_name(text: str) -> str:
    """For our own words that name a command. On Windows, `compact` is the system's file compressor."""
    if not IS_WINDOWS:
        return text
    import re

    return re.sub(_OUR_COMMAND, "compact-cli", text)


def detached() -> dict[str, Any]:
    """The options of `Popen` for a process that Ctrl-C and a closed terminal do not reach."""
    return {"creationflags": _NEW_PROCESS_GROUP | _NO_WINDOW} if IS_WINDOWS else {"start_new_session": True}


def runnable(command: Sequence[str]) -> list[str]:
    """By itself Windows finds only an .exe on the PATH, and npm installs a .cmd."""
    import shutil

    return [(IS_WINDOWS and shutil.which(command[0])) or command[0], *command[1:]]


def posix_shell() -> str | None:
    """On Windows that of Git, if it is there. The `bash` on its PATH may be that of WSL, which is another machine."""
    if not IS_WINDOWS:
        return "/bin/sh"
    import shutil

    above_git = Path(git).parents[:3] if (git := shutil.which("git")) else ()
    places = [os.environ.get("CLAUDE_CODE_GIT_BASH_PATH", ""), *(str(top / "bin" / "bash.exe") for top in above_git)]
    return next(filter(os.path.isfile, places), None)


def scratch_variables(home: Path, temporary: Path) -> dict[str, str]:
    """Makes these folders, and gives the variables that move a program into them and without which none starts."""
    places = {"HOME": home, "TMPDIR": temporary}
    if IS_WINDOWS:
        places |= {"USERPROFILE": home, "TMP": temporary, "TEMP": temporary}
        places |= {"APPDATA": home / "AppData/Roaming", "LOCALAPPDATA": home / "AppData/Local"}
    for place in places.values():
        place.mkdir(parents=True, exist_ok=True)
    needed = {name: os.environ[name] for name in _WINDOWS_VARIABLES if name in os.environ}
    return needed | {name: str(place) for name, place in places.items()}


def stdin_is_terminal() -> bool:
    if sys.platform == "win32" and sys.stdin.isatty():
        import ctypes
        import msvcrt

        # There `isatty` also holds for NUL, which is what scripts and schedulers give.
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(sys.stdin.fileno()))
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))
    return sys.stdin.isatty()
