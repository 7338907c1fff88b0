"""The search index of one folder. It is only a cache: if it is damaged or cannot be written, it is built again."""

import re
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar

import msgspec

from compact.files import owner_only, private_dir, set_database_aside
from compact.wiki.files import stamps
from compact.wiki.findings import Hit, Page
from compact.wiki.glossary import PATH as GLOSSARY_PATH
from compact.wiki.glossary import equivalents
from compact.wiki.places import cache_dir
from compact.wiki.query import expression
from compact.wiki.snippets import snippet
from compact.wiki.words import indexed, is_unspaced, split, stem

_FILE_NAME = "index-1.db"
"""The number changes with the schema, and with the way that text is split."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path TEXT UNIQUE, stamp, label, tier, broken);
CREATE INDEX IF NOT EXISTS broken_files ON files (broken) WHERE broken;
CREATE TABLE IF NOT EXISTS pages (id INTEGER PRIMARY KEY, page BLOB, text TEXT);
CREATE TABLE IF NOT EXISTS listing (id INTEGER PRIMARY KEY, digest BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(title, terms, text, tokenize = 'porter unicode61');
"""
_RANKED = """
SELECT files.id, -bm25(words, 2, 1.5, 1) AS score FROM words CROSS JOIN files ON files.id = words.rowid
WHERE words MATCH :match AND :label IN ('', label) AND path != :skipped
ORDER BY tier, score DESC, path LIMIT :limit
"""
# The + keeps this one pass over the matches. Looking up each row would expand every prefix again.
_SHOWN = """
SELECT words.rowid, page, pages.text,
    highlight(words, 0, '<', '>') || highlight(words, 1, '<', '>') || highlight(words, 2, '<', '>')
FROM words CROSS JOIN pages ON pages.id = +words.rowid
WHERE words MATCH ? AND +words.rowid IN (SELECT value FROM json_each(?))
"""
_PAGES_PER_TRANSACTION = 500
_BUSY_SECONDS = 20
_NO_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)

_decode_page = msgspec.json.Decoder(Page).decode
T = TypeVar("T")


class Index:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, cache_dir(folder) / _FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def refresh(self) -> bool:
        """Catches up with the folder. True if anything had changed."""
        on_disk = stamps(self._folder)
        return self._using(lambda db: self._catch_up(db, on_disk), fresh=False)

    def search(self, query: str, glossary: str, label: str, limit: int, *, typing: bool) -> list[Hit]:
        # The glossary is a result only for one of its terms, not for every query that shares a word with it.
        skipped = "" if any(equivalents(glossary, split(query)[0])) else GLOSSARY_PATH

        def run(db: sqlite3.Connection) -> list[Hit]:
            match = expression(query, glossary, lambda word: _is_known(db, word), typing=typing)
            if not match:
                return []
            with db:
                db.execute("BEGIN")
                ranked = db.execute(
                    _RANKED, {"match": match, "label": label, "skipped": skipped, "limit": min(limit, 2**31)}
                ).fetchall()
                shown = {row: rest for row, *rest in db.execute(_SHOWN, (match, str([row for row, _ in ranked])))}
            hits = [_hit(score, *shown[row]) for row, score in ranked]
            return [hit for hit in hits if not _is_chance(hit, query)]

        return self._using(run)

    def frequencies(self, words: Sequence[str]) -> tuple[int, list[int]]:
        """How many pages there are, and how many hold each of these words of the index."""

        def run(db: sqlite3.Connection) -> tuple[int, list[int]]:
            holding = "SELECT count(*) FROM words WHERE words MATCH ?"
            counts = [db.execute(holding, (f'"{word}"',)).fetchone()[0] for word in words]
            return db.execute("SELECT count(*) FROM files").fetchone()[0], counts

        return self._using(run)

    def pages(self, label: str = "", *, broken: bool = False) -> list[Page]:
        select = "SELECT page FROM files JOIN pages USING (id) WHERE ?1 IN ('', label)" + " AND broken" * broken
        return self._using(lambda db: [_decode_page(page) for (page,) in db.execute(select, (label,))])

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def erase(self) -> None:
        """With all else that was derived from the pages, such as the brief."""
        self.close()
        for pattern in ("index-*", "*.json", "listed-*/**/*.json"):
            for file in self._file.parent.glob(pattern):
                file.unlink(missing_ok=True)

    def _using(self, action: Callable[[sqlite3.Connection], T], *, fresh: bool = True) -> T:
        """Tries the index as it is, then a new one, then one in memory."""

        def attempt(location: Path | None) -> T:
            if self._connection is None:
                self._connection = _connect(location)
                if fresh:
                    self._catch_up(self._connection, stamps(self._folder))
            return action(self._connection)

        with self._lock:
            for _ in range(2):
                try:
                    return attempt(self._file)
                except (sqlite3.DatabaseError, OSError, msgspec.DecodeError) as error:
                    self.close()
                    if isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_DAMAGE:
                        break
                    with suppress(OSError):
                        set_database_aside(self._file)
            return attempt(None)

    def _catch_up(self, db: sqlite3.Connection, on_disk: dict[str, int]) -> bool:
        digest = blake2b(msgspec.msgpack.encode(on_disk)).digest()
        if db.execute("SELECT digest FROM listing").fetchone() == (digest,):
            return False
        known = dict(db.execute("SELECT path, stamp FROM files"))
        changed = [path for path in sorted(known.keys() | on_disk.keys()) if known.get(path) != on_disk.get(path)]
        for start in range(0, len(changed), _PAGES_PER_TRANSACTION):
            self._store(db, {path: on_disk.get(path) for path in changed[start : start + _PAGES_PER_TRANSACTION]})
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Another process may have stored an older view of the folder meanwhile.
            if dict(db.execute("SELECT path, stamp FROM files")) == on_disk:
                db.execute("REPLACE INTO listing VALUES (1, ?)", (digest,))
        return bool(changed)

    def _store(self, db: sqlite3.Connection, changes: dict[str, int | None]) -> None:
        from compact.wiki.parser import parse_file

        parsed = [parse_file(self._folder, path) for path, stamp in changes.items() if stamp is not None]
        with db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("DELETE FROM listing")
            for path in changes:
                for (row,) in db.execute("SELECT id FROM files WHERE path = ?", (path,)).fetchall():
                    for table in ("files", "pages", "words"):
                        db.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))
            for page, text in ((one.page, one.text) for one in parsed):
                facts = (page.path, changes[page.path], page.label, page.tier, bool(page.problem))
                row = db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?)", facts).lastrowid
                db.execute("INSERT INTO pages VALUES (?, ?, ?)", (row, msgspec.json.encode(page), text))
                columns = map(indexed, (_searched_title(page), " ".join(page.terms), text))
                db.execute("INSERT INTO words (rowid, title, terms, text) VALUES (?, ?, ?, ?)", (row, *columns))


def _searched_title(page: Page) -> str:
    """A page that someone wrote is also found by its file's name."""
    name = page.path.rpartition(".")[0]
    return (
        ""
        if page.kind == "index"
        else page.title
        if page.id or page.kind or page.title in name
        else f"{page.title} {name}"
    )


def _connect(file: Path | None) -> sqlite3.Connection:
    if file:
        private_dir(file.parent)
        # Closing any descriptor of a file drops this process's locks on it, so an existing one is not opened.
        with suppress(FileExistsError):
            open(file, "xb", opener=owner_only).close()
    db = sqlite3.connect(file or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        db.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; {_SCHEMA}"
        )
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db


def _is_known(db: sqlite3.Connection, word: str) -> bool:
    return db.execute("SELECT 1 FROM words WHERE words MATCH ? LIMIT 1", (f'"{word}"',)).fetchone() is not None


def _is_chance(hit: Hit, query: str) -> bool:
    """One character in common with a longer Chinese query says nothing."""
    is_one_word = len(set(map(stem, hit.matched_words))) == 1
    is_one_character = is_one_word and any(is_unspaced(hit.snippet[start]) for start, _ in hit.spans)
    return is_one_character and sum(map(is_unspaced, set(query))) > 2


def _hit(score: float, stored: bytes, text: str, highlighted: str) -> Hit:
    page = _decode_page(stored)
    matched = set(" ".join(re.findall("<([^>]*)>", highlighted)).split())
    shown, spans = snippet(text, matched)
    for other in (page.title, ", ".join(page.terms)):
        if not spans and (better := snippet(other, matched))[1]:
            shown, spans = better
    return Hit(page=page, score=score, matched_words=frozenset(matched), snippet=shown or page.title, spans=spans)
