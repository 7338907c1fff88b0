"""The record of every finding that was ever filed, and from where. It holds hashes, never text.

It is why reading a session again changes nothing, and why a deleted page stays deleted. Lines are only added, so
two people's records merge.
"""

from collections import defaultdict
from pathlib import Path

from compact.files import replace_file
from compact.history.refs import digest
from compact.wiki.claims import claim_of, is_same
from compact.wiki.findings import FORMAT_VERSION, Source

PATH = ".compact/filed.txt"
_HEADER = f"# version {FORMAT_VERSION}: finding, source, label, hashed words. A finding here with no page is forgotten."
_SESSION = "session"
_MOST_COMPARED = 500


class Filed:
    def __init__(self, folder: Path) -> None:
        self._file = folder / PATH
        self._lines = self._file.read_text("utf-8-sig", "replace").splitlines() if self._file.exists() else [_HEADER]
        self._saved = len(self._lines)
        self._sources: set[tuple[str, str]] = set()
        self._lessons: dict[tuple[str, str, frozenset[str]], int] = {}
        self._having: dict[tuple[str, str], list[tuple[str, str, frozenset[str]]]] = defaultdict(list)
        for line in self._lines:
            self._take_in(line)

    def like(self, label: str, gist: str) -> list[str]:
        """The ids of the findings that say this, oldest first."""
        words = _hashed_words(gist)
        # Two that say the same share three quarters of their words, so they share one of any larger rest.
        rarest = sorted((self._having[label, word] for word in words), key=len)[: len(words) // 4 + 1]
        alike = {lesson for lessons in rarest for lesson in lessons[-_MOST_COMPARED:] if is_same(words, lesson[2])}
        return list(dict.fromkeys(id for id, _, _ in sorted(alike, key=self._lessons.__getitem__)))

    def is_forgotten(self, session_id: str) -> bool:
        return self.has(_SESSION, Source(session=session_id))

    def forget_session(self, session_id: str) -> None:
        self._lines.append(f"{_SESSION} {_source_key(Source(session=session_id))} {_SESSION}")
        self._take_in(self._lines[-1])

    def has(self, finding_id: str, source: Source) -> bool:
        return (finding_id, _source_key(source)) in self._sources

    def note(self, finding_id: str, source: Source, label: str, gist: str) -> None:
        self._lines.append(" ".join([finding_id, _source_key(source), label, *sorted(_hashed_words(gist))]))
        self._take_in(self._lines[-1])

    def save(self) -> None:
        if len(self._lines) > self._saved:
            replace_file(self._file, "\n".join([*self._lines, ""]).encode())
            self._saved = len(self._lines)

    def _take_in(self, line: str) -> None:
        if len(fields := line.split()) >= 3 and not line.startswith("#"):
            self._sources.add((fields[0], fields[1]))
            if (lesson := (fields[0], fields[2], frozenset(fields[3:]))) not in self._lessons:
                self._lessons[lesson] = len(self._lessons)
                for word in lesson[2]:
                    self._having[lesson[1], word].append(lesson)


def _source_key(source: Source) -> str:
    return digest(source.session, source.step_id, digits=8)


def _hashed_words(gist: str) -> frozenset[str]:
    return frozenset(digest(mark, digits=4) for mark in claim_of(gist).marks or [gist])
