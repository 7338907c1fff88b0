"""Where model-written code runs: a scratch home, few variables and, with bubblewrap, little of the user's in sight."""

import os
import re
import shutil
import site
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import compact
from compact import system
from compact.bench.git import IDENTITY
from compact.errors import CompactError
from compact.locations import config_file, state_dir

_PLAIN_VARIABLES = "PATH LANG LC_ALL LC_CTYPE TZ SHELL USER LOGNAME"
_NETWORK_VARIABLES = "HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy"
_PLACE_VARIABLES = """
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR RUSTUP_HOME CARGO_HOME GOROOT GOPATH JAVA_HOME
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS
"""
_PRIVATE_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
_ISOLATION = "--unshare-pid --unshare-ipc --die-with-parent --cap-drop ALL --ro-bind / / --dev /dev --proc /proc"


@dataclass(frozen=True)
class Access:
    """What the user lets model-written code have, beyond the usual."""

    is_sandboxed: bool = True
    shared: tuple[Path, ...] = ()
    variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sandbox:
    bubblewrap: str = ""
    """Its path. Without it nothing is hidden."""
    lack: str = ""
    """Why there is none."""
    hidden: tuple[Path, ...] = ()
    shared: tuple[Path, ...] = ()
    """Readable even inside a hidden folder."""
    variables: tuple[str, ...] = ()
    """Further ones to pass on."""

    def environment(self, folder: Path) -> dict[str, str]:
        """With a home and a temporary folder inside `folder`."""
        names = [*f"{_PLAIN_VARIABLES} {_NETWORK_VARIABLES} {_PLACE_VARIABLES}".split(), *self.variables]
        passed = {name: os.environ[name] for name in names if name in os.environ}
        if site.ENABLE_USER_SITE:
            passed["PYTHONUSERBASE"] = site.getuserbase()  # What `pip install --user` put into the real home.
        return {**IDENTITY, **passed, **system.scratch_variables(folder / "home", folder / "tmp")}

    def around(self, command: Sequence[str], folder: Path) -> list[str]:
        """The command, able to write only in `folder`."""
        if not self.bubblewrap:
            return [*command]
        return [self.bubblewrap, *_ISOLATION.split(), *self._mounts, "--bind", str(folder), str(folder), "--", *command]

    @cached_property
    def _mounts(self) -> list[str]:
        """The deepest rule for a path wins, so a project's virtual environment shows while the project does not."""
        hidden = {place.resolve() for place in (*_private_places(), *self.hidden) if place.is_dir()} - {Path("/")}
        shown = {*self.shared, *(place.resolve() for place in self.shared), *_tools(hidden)}
        rules = dict.fromkeys(filter(os.path.exists, shown), True) | dict.fromkeys(hidden, False)
        mounts, applied = [], {Path("/"): True}
        for place in sorted(rules, key=lambda place: (len(place.parts), place)):
            if rules[place] != next(applied[above] for above in (place, *place.parents) if above in applied):
                applied[place] = rules[place]
                mounts += ["--ro-bind", str(place), str(place)] if rules[place] else ["--tmpfs", str(place)]
        return mounts


def open_sandbox(access: Access, hidden: Sequence[Path], command: str) -> Sandbox:
    """`command` is the test command, whose programs stay in sight."""
    if missing := next((name for name in access.variables if name not in os.environ), None):
        raise CompactError(f"--env takes only the name of a variable that is set: {missing.partition('=')[0]}")
    bubblewrap, lack = _working_bubblewrap() if access.is_sandboxed else ("", "--no-sandbox was given")
    private = {place.resolve() for place in (*_private_places(), *hidden)}
    programs = [Path(word) for word in re.findall(r"(?<![^\s'\"])/[^\s'\"]+", command) if shutil.which(word)]
    shared = [*map(Path.absolute, access.shared), *(home for path in programs for home in _homes(path, private))]
    return Sandbox(bubblewrap, lack, tuple(hidden), tuple(shared), access.variables)


@contextmanager
def scratch_folder(name: str = "") -> Iterator[Path]:
    """Far from the hidden tests, and from instruction files in the user's home."""
    folder = scratch_path(name or os.urandom(6).hex())
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        remove_scratch(folder)


def scratch_path(name: str) -> Path:
    return Path(tempfile.gettempdir()).resolve() / f"compact-{name}"


def remove_scratch(folder: Path) -> None:
    """Some tools leave folders that their owner may not write to."""
    if folder.is_symlink():
        return
    for place, names, _ in os.walk(folder):
        for inner in (Path(place, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _working_bubblewrap() -> tuple[str, str]:
    if not (path := shutil.which("bwrap")):
        return "", "bubblewrap is not installed" if sys.platform == "linux" else "bubblewrap is for Linux only"
    probe = subprocess.run([path, *_ISOLATION.split(), "/bin/sh", "-c", ":"], capture_output=True, text=True)
    return ("", f"bubblewrap does not work here ({probe.stderr.strip()})") if probe.returncode else (path, "")


def _private_places() -> list[Path]:
    named = [Path(os.environ[name]) for name in _PRIVATE_VARIABLES if os.environ.get(name)]
    temporary = map(Path, ("/tmp", "/var/tmp", "/run", tempfile.gettempdir()))
    return [Path.home(), state_dir(), config_file().parent, *temporary, *named]


def _tools(hidden: set[Path]) -> Iterator[Path]:
    """What programs on the PATH, and our own hooks, need in order to run."""
    yield from (
        Path(sys.prefix),
        Path(sys.base_prefix),
        Path(compact.__file__).parent,
        Path("/etc/resolv.conf").resolve(),
    )
    yield from _homes(Path(sys.executable), hidden)
    yield from (Path(place) for place in sys.path if Path(place).name in ("site-packages", "dist-packages"))
    yield from (Path(os.environ[name]).absolute() for name in _PLACE_VARIABLES.split() if os.environ.get(name))
    for folder in filter(Path.is_absolute, map(Path, os.get_exec_path())):
        yield _installation(folder, hidden)
        with suppress(OSError):
            for link in filter(Path.is_symlink, folder.iterdir()):
                yield from _homes(link, hidden)


def _homes(program: Path, hidden: set[Path]) -> Iterator[Path]:
    """The installations that a program belongs to, through each of its links."""
    seen = set()
    while program not in seen:
        seen.add(program)
        yield program if program.parent in hidden else _installation(program.parent, hidden)
        if program.is_symlink():
            program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
    yield program.resolve()


def _installation(folder: Path, hidden: set[Path]) -> Path:
    """Programs need the libraries beside their `bin`. In ~/.local, private data lies there too."""
    if modules := next((above for above in reversed(folder.parents) if above.name == "node_modules"), None):
        return modules
    has_siblings = folder.name in ("bin", "shims") and folder.parent not in hidden and folder.parent.name != ".local"
    return folder.parent if has_siblings else folder
