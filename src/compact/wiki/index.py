"""The search index of one folder. It is only a cache: if it is damaged or cannot be written, it is built again."""

import re
import sqlite3
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from compact.files import owner_only, private_dir, set_database_aside
from compact.wiki.files import page_text, stamps
from compact.wiki.findings import Filter, Page, Passage
from compact.wiki.places import cache_dir
from compact.wiki.snippets import MAX_TEXT_CHARS
from compact.wiki.words import indexed

if TYPE_CHECKING:
    from compact.wiki.parser import Parsed

_FILE_NAME = "index-2.db"
"""The number changes with the schema, and with the way that text is split."""
_PASSAGE_BITS = 20
"""A passage's row is the number of its page, followed by this many bits for its place on the page."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT UNIQUE, stamp, label, assistants, named, broken, size);
CREATE INDEX IF NOT EXISTS broken_files ON files (broken) WHERE broken;
CREATE TABLE IF NOT EXISTS pages (id INTEGER PRIMARY KEY, page BLOB);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, line, date, context, text, title, terms);
CREATE INDEX IF NOT EXISTS dated ON passages (id, date);
CREATE TABLE IF NOT EXISTS listing (id INTEGER PRIMARY KEY, digest BLOB);
CREATE VIEW IF NOT EXISTS split AS SELECT
    id, words_of(title) AS title, words_of(terms) AS terms, words_of(context) AS context, words_of(text) AS text
    FROM passages;
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    title, terms, context, text, content = split, content_rowid = id, tokenize = 'porter unicode61');
"""
_SCORES = "SELECT rowid, -bm25(words, 2, 1.5, 0.4, 1) FROM words WHERE words MATCH :match"
# The + keeps this one pass over the matches. Looking up each row would expand every prefix again.
_AMONG = " AND +rowid IN (SELECT value FROM json_each(:among))"
_OF_PAGES = f""" AND rowid >> {_PASSAGE_BITS} IN (SELECT id FROM files
    WHERE :label IN ('', label) AND instr(assistants, :assistant) AND instr(named, :file))"""
_OF_DATES = """ AND EXISTS (SELECT 1 FROM passages INDEXED BY dated
    WHERE id = words.rowid AND date != '' AND date >= :since AND (:until = '' OR date < :until))"""
_MARKED = " || ".join(f"highlight(words, {column}, char(1), char(2))" for column in range(4))
_PAGES_PER_TRANSACTION = 200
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


def page_of(row: int) -> int:
    return row >> _PASSAGE_BITS


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder, self._file = folder, cache_dir(folder) / _FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def refresh(self, written: "Mapping[str, tuple[str, Parsed]] | None" = None) -> bool:
        """Catches up with the folder. True if anything had changed. `written` are texts that were parsed already."""
        on_disk = stamps(self.folder)
        return self._using(lambda db: self._catch_up(db, on_disk, written or {}), fresh=False)

    def knows(self, word: str) -> bool:
        select = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1"
        return self._using(lambda db: db.execute(select, (f'"{word}"',)).fetchone() is not None)

    def frequencies(self, matches: Sequence[str]) -> tuple[int, dict[str, int]]:
        """How many passages there are, and how many hold each of these phrases."""

        def run(db: sqlite3.Connection) -> tuple[int, dict[str, int]]:
            holding = "SELECT count(*) FROM words WHERE words MATCH ?"
            counts = {match: db.execute(holding, (match,)).fetchone()[0] for match in matches}
            return int(db.execute("SELECT total(size) FROM files").fetchone()[0]), counts

        return self._using(run)

    def scores(self, match: str, only: Filter, among: list[int] | None, most: int) -> list[tuple[int, float]]:
        """The passages that hold a phrase, each with its BM25. If there are too many, those indexed last."""
        select = _SCORES + _AMONG * bool(among) + _OF_DATES * bool(only.since or only.until)
        select += _OF_PAGES * bool(only.label or only.assistant or only.file) + " ORDER BY rowid DESC LIMIT :most"
        values = msgspec.structs.asdict(only) | {"match": match, "among": str(among), "most": most}
        return self._using(lambda db: db.execute(select, values | {"file": only.file.lower()}).fetchall())

    def pages_at(self, numbers: Collection[int]) -> dict[int, Page]:
        select = "SELECT id, page FROM pages WHERE id IN (SELECT value FROM json_each(?))"
        return self._using(lambda db: {id: _decode_page(page) for id, page in db.execute(select, (str([*numbers]),))})

    def around(self, row: int, page: Page, shown: Collection[int]) -> dict[int, Passage]:
        """That passage, and as much of what comes next to it as fits in a result and has not been shown."""
        select = "SELECT id, line, date, context, text FROM passages WHERE id BETWEEN ? AND ?"
        rows = self._using(lambda db: db.execute(select, (row - 3, row + 3)).fetchall())
        near = {id: Passage(*rest) for id, *rest in rows if id not in shown}
        kept = {row: near.get(row, Passage(1, page.date, "", ""))}
        room = MAX_TEXT_CHARS - len(kept[row].text)
        for id in (row + 1, row - 1, row + 2, row - 2, row + 3, row - 3):
            if id in near and (id - 1 in kept or id + 1 in kept) and len(near[id].text) < room:
                kept[id], room = near[id], room - len(near[id].text) - 1
        return kept

    def texts(self) -> list[tuple[int, str]]:
        """Of every passage, with its row."""
        return self._using(lambda db: db.execute("SELECT id, trim(title || ' ' || text) FROM passages").fetchall())

    def matched_words(self, row: int, matches: Sequence[str]) -> set[str]:
        """As the passage spells them, in lower case."""
        select = f"SELECT {_MARKED} FROM words WHERE words MATCH ? AND rowid = ?"
        marked = self._using(lambda db: db.execute(select, (" OR ".join(matches), row)).fetchone())
        return set(re.findall(r"[^\W_]+", " ".join(re.findall("\1([^\2]*)\2", marked[0] if marked else ""))))

    def pages(self, label: str = "", *, broken: bool = False) -> list[Page]:
        select = "SELECT page FROM files JOIN pages USING (id) WHERE ?1 IN ('', label)" + " AND broken" * broken
        return self._using(lambda db: [_decode_page(page) for (page,) in db.execute(select, (label,))])

    def purge(self) -> None:
        """FTS5 only marks the words of a deleted page as gone. This takes them off the disk."""
        purging = "INSERT INTO words (words) VALUES ('optimize'); PRAGMA wal_checkpoint(TRUNCATE)"
        self._using(lambda db: db.executescript(purging))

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
                    self._catch_up(self._connection, stamps(self.folder), {})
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

    def _catch_up(
        self, db: sqlite3.Connection, on_disk: dict[str, int], written: "Mapping[str, tuple[str, Parsed]]"
    ) -> bool:
        digest = blake2b(msgspec.msgpack.encode(on_disk)).digest()
        if db.execute("SELECT digest FROM listing").fetchone() == (digest,):
            return False
        known = dict(db.execute("SELECT path, stamp FROM files"))
        changed = [path for path in sorted(known.keys() | on_disk.keys()) if known.get(path) != on_disk.get(path)]
        for start in range(0, len(changed), _PAGES_PER_TRANSACTION):
            batch = changed[start : start + _PAGES_PER_TRANSACTION]
            parsed = [self._parsed(path, written.get(path)) for path in batch if path in on_disk]
            _store(db, {path: on_disk.get(path) for path in batch}, parsed)
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Another process may have stored an older view of the folder meanwhile.
            if dict(db.execute("SELECT path, stamp FROM files")) == on_disk:
                db.execute("REPLACE INTO listing VALUES (1, ?)", (digest,))
        return bool(changed)

    def _parsed(self, path: str, written: "tuple[str, Parsed] | None") -> "Parsed":
        from compact.wiki.parser import parse_file

        with suppress(OSError):
            if written and page_text(self.folder / path) == written[0]:
                return written[1]
        return parse_file(self.folder, path)


def _store(db: sqlite3.Connection, changes: dict[str, int | None], parsed: "list[Parsed]") -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        db.execute("DELETE FROM listing")
        for path in changes:
            for number, size in db.execute("SELECT id, size FROM files WHERE path = ?", (path,)).fetchall():
                rows = [((number << _PASSAGE_BITS) + place,) for place in range(size)]
                for table, keys in (
                    ("words", rows),
                    ("passages", rows),
                    ("files", [(number,)]),
                    ("pages", [(number,)]),
                ):
                    db.executemany(f"DELETE FROM {table} WHERE rowid = ?", keys)
        for page, passages in ((one.page, one.passages) for one in parsed):
            assistants = " ".join({page.assistant, *(source.assistant for source in page.sources)})
            named = "\n".join((*page.files, *page.terms)).lower()
            facts = (page.path, changes[page.path], page.label, assistants, named, bool(page.problem), len(passages))
            number = db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", facts).lastrowid or 0
            db.execute("INSERT INTO pages VALUES (?, ?)", (number, msgspec.json.encode(page)))
            title, terms = _searched_title(page), " ".join(page.terms)
            for row, one in enumerate(passages, number << _PASSAGE_BITS):
                values = (row, one.line, one.date, one.context, one.text, title, terms)
                db.execute("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?)", values)
                columns = (row, *map(indexed, (title, terms, one.context, one.text)))
                db.execute("INSERT INTO words (rowid, title, terms, context, text) VALUES (?, ?, ?, ?, ?)", columns)


def _searched_title(page: Page) -> str:
    """A page that someone wrote is also found by its file's name."""
    name = page.path.rpartition(".")[0]
    return (
        ""
        if page.kind in ("index", "conversation")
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
    db.create_function("words_of", 1, indexed, deterministic=True)
    try:
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON")
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'words'").fetchone():
            db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT")
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db
