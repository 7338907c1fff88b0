"""Files that a build writes and git does not hold. Without them a fresh checkout may not even import."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from compact.bench.git import Entries, Repository
from compact.bench.versions import Version
from compact.errors import CompactError

MAX_FILE_BYTES = 64 * 2**20
_BUILD_FILES = ("pyproject.toml", "hatch.toml", "setup.cfg", "setup.py")
_VERSION_FILE = re.compile(
    r"""(?:write_to|version[-_]file|\bfile)["']?\s*[=:]\s*["']?([\w./-]+\.py)\b|versioning\.files\."([\w./-]+\.py)\""""
)
"""As setuptools-scm, hatch-vcs, PDM, versioningit and poetry-dynamic-versioning name the module that they write."""


def generated_files(
    repository: Repository, trees: Sequence[Entries], version: Version | None, named: Sequence[str]
) -> dict[str, bytes]:
    """A version module gives the base's version. A file that the user named is copied from the working tree."""
    numbers = (*(version.numbers if version else ()), 0, 0, 0)[:3]
    module = (
        f'__version__ = version = "{".".join(map(str, numbers))}"\n'
        f"__version_tuple__ = version_tuple = {numbers}\n"
        "__commit_id__ = commit_id = None\n"
    )
    found = {path: module.encode() for entries in trees for path in _version_modules(repository, entries)}
    return found | {PurePosixPath(path).as_posix(): _content(repository.folder, path) for path in named}


def _version_modules(repository: Repository, entries: Entries) -> Iterator[str]:
    for name in filter(entries.__contains__, _BUILD_FILES):
        for found in _VERSION_FILE.finditer(repository.content(entries[name]).decode(errors="replace")):
            written = PurePosixPath(found[1] or found[2])
            # PDM names it from the package's folder.
            for path in (written, "src" / written):
                if any(PurePosixPath(other).parent == path.parent for other in entries):
                    yield from {path.as_posix()}.difference(entries)
                    break


def _content(folder: Path, name: str) -> bytes:
    path = folder / name
    if Path(name).is_absolute() or {"..", ".git"} & {*Path(name).parts} or not path.is_file():
        raise CompactError(f"--generated takes a file's path inside {folder}, and {name} is none. Build it first.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CompactError(f"{path} is larger than 64 MiB, which is the limit for a generated file.")
    return path.read_bytes()
