"""How far each transcript has been read."""

from typing import NamedTuple

from compact.ledger.database import Database


class Progress(NamedTuple):
    stamp: str = ""
    """The file's identity, size and time when it was read."""
    cursor: bytes = b""
    skipped_lines: int = 0


class Transcripts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def stamps(self) -> dict[str, str]:
        return dict(self._database.execute("SELECT path, stamp FROM transcripts"))

    def progress(self, path: str) -> Progress:
        query = "SELECT stamp, cursor, skipped_lines FROM transcripts WHERE path = ?"
        return Progress(*self._database.execute(query, (path,)).fetchone() or ())

    def save(self, path: str, assistant: str, progress: Progress) -> None:
        self._database.execute("REPLACE INTO transcripts VALUES (?, ?, ?, ?, ?)", (path, assistant, *progress))

    def skipped_lines(self, assistant: str | None = None) -> dict[str, int]:
        """For each transcript that has any."""
        query = "SELECT path, skipped_lines FROM transcripts WHERE skipped_lines AND assistant = ifnull(?, assistant)"
        return dict(self._database.execute(query, (assistant,)))
