"""Git's plumbing, on trees alone. No commit, ref or setting of the user's repository is copied or changed."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

from compact.errors import CompactError

FILE_MODE = "100644"
SUBMODULE_MODE = "160000"
_VERBATIM = "* -text -ident -filter -working-tree-encoding\n"
_NEVER_SOURCE = "__pycache__/\n.pytest_cache/\n.venv/\nnode_modules/\n"
_IDENTITY = {"NAME": "compact", "EMAIL": "compact@localhost"}
IDENTITY = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _IDENTITY.items()}


class TreeEntry(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


Entries = dict[str, TreeEntry]


class Repository:
    """One that is only read, with the user's own settings."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # A git hook that runs us has set variables that point at another repository.
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}

    def run(
        self,
        *arguments: str | Path,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | int = subprocess.PIPE,
        check: bool = True,
        variables: Mapping[str, str] | None = None,
    ) -> bytes:
        given, source = (stdin, None) if isinstance(stdin, bytes) else (None, stdin)
        command, env = ["git", "-C", self.folder, *arguments], {**self._environment, **(variables or {})}
        try:
            done = subprocess.run(command, input=given, stdin=source, stdout=stdout, stderr=subprocess.PIPE, env=env)
        except FileNotFoundError as error:
            raise CompactError("The benchmark needs git, which is not on the PATH.") from error
        if done.returncode and check:
            raise CompactError(f"git failed in {self.folder}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout or b""

    def line(self, *arguments: str, check: bool = True) -> str:
        return os.fsdecode(self.run(*arguments, check=check)).strip()

    def commit_of(self, ref: str) -> str:
        commit = self.line("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", check=False)
        if not commit:
            newest = ", ".join(self.line("tag", "--sort=-version:refname").split()[:6])
            hint = f"Its newest tags are {newest}." if newest else "It has no tags; a commit's id will do."
            raise CompactError(f"{self.folder} has no commit, tag or branch {ref!r}. {hint}")
        return commit

    def entries(self, tree: str) -> Entries:
        rows = (row.partition("\t") for row in os.fsdecode(self.run("ls-tree", "-rz", "--full-tree", tree)).split("\0"))
        return {path: TreeEntry(*about.split()[::2]) for about, _, path in rows if path}

    def content(self, entry: TreeEntry) -> bytes:
        return self.run("cat-file", "blob", entry.id)

    def size_bytes(self, entry: TreeEntry) -> int:
        return int(self.line("cat-file", "-s", entry.id))


class TreeStore(Repository):
    """One of ours, which no setting of the user's or the agent's affects. Files go in and out byte for byte."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder.absolute())
        self._environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **IDENTITY}
        self._environment["XDG_CONFIG_HOME"] = os.devnull  # Where git finds the user's own ignore file.

    @classmethod
    def holding(cls, folder: Path, source: Repository, *trees: str) -> "TreeStore":
        """A new one, with these trees of `source` and nothing else."""
        (folder / ".git/info").mkdir(parents=True)
        (folder / ".git/info/attributes").write_bytes(_VERBATIM.encode())
        (folder / ".git/info/exclude").write_bytes(_NEVER_SOURCE.encode())
        store, hashing = cls(folder), source.line("rev-parse", "--show-object-format")
        store.run("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hashing}")
        with TemporaryFile() as pack:
            source.run("pack-objects", "--quiet", "--revs", "--stdout", stdin="\n".join(trees).encode(), stdout=pack)
            pack.seek(0)
            store.run("index-pack", "--stdin", stdin=pack)
        return store

    def begin_at(self, tree: str) -> None:
        """Checks the tree out as the first commit."""
        self.run("reset", "--quiet", "--hard", self.line("commit-tree", "-m", "Initial commit", tree))

    def snapshot(self, folder: Path, base_tree: str) -> str:
        """The tree of the folder's files, but for new ones that it ignores. Its own `.git` is not consulted."""
        with self._index(folder) as variables:
            self.run("read-tree", base_tree, variables=variables)
            # An unreadable file or an empty inner repository fails alone.
            self.run("add", "--all", "--ignore-errors", check=False, variables=variables)
            return self.run("write-tree", variables=variables).decode().strip()

    def add_file(self, content: bytes) -> TreeEntry:
        return TreeEntry(FILE_MODE, self.run("hash-object", "-w", "--stdin", stdin=content).decode().strip())

    def tree_of(self, entries: Entries) -> str:
        """Where a file and a folder have one name, the later entry wins."""
        rows = "".join(f"{entry.mode} {entry.id}\t{path}\0" for path, entry in entries.items())
        with self._index(self.folder) as variables:
            self.run("update-index", "-z", "--replace", "--index-info", stdin=os.fsencode(rows), variables=variables)
            return self.run("write-tree", variables=variables).decode().strip()

    def check_out(self, tree: str, folder: Path) -> None:
        folder.mkdir()
        with self._index(folder) as variables:
            self.run("read-tree", "--reset", "-u", tree, variables=variables)

    def patch(self, old_tree: str, new_tree: str) -> bytes:
        return self.run("diff-tree", "--patch", "--binary", old_tree, new_tree)

    @contextmanager
    def _index(self, work_tree: Path) -> Iterator[dict[str, str]]:
        """A private one, since several runs may share the store."""
        with TemporaryDirectory(prefix="compact-index-") as scratch:
            yield {
                "GIT_DIR": str(self.folder / ".git"),
                "GIT_WORK_TREE": str(work_tree.absolute()),
                "GIT_INDEX_FILE": f"{scratch}/index",
            }
