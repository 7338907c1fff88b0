"""Reading and appending JSON lines while another program writes them.

A line that cannot be read is skipped and counted. An unfinished last line waits for its end.
"""

import math
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

import msgspec

from compact.assistants.base import Cursor
from compact.errors import CannotCut
from compact.history.sessions import known_time
from compact.wire.bodies import decode_leniently

MAX_LINE_BYTES = 64 * 2**20
_CHUNK_BYTES = 2**17
_SEAL_BYTES = 256
_SPARE_BYTES = 2**20

T = TypeVar("T")


class Records(Generic[T]):
    """The records after a cursor, or all of them if the file is no longer the one that the cursor was made on."""

    def __init__(self, path: Path, decoder: msgspec.json.Decoder[T], cursor: Cursor | None = None) -> None:
        self._path, self._decoder = path, decoder
        cursor = cursor or Cursor()
        self.from_start = not cursor.offset or _seal(path, cursor.offset) != cursor.seal
        self.state = b"" if self.from_start else cursor.state
        self.offset = 0 if self.from_start else cursor.offset
        """Where the record being looked at starts; afterwards, where the next read starts."""
        self.line = b""
        """The record being looked at, as written."""
        self.skipped_lines = 0

    def __iter__(self) -> Iterator[T]:
        with self._path.open("rb", buffering=2**18) as file:
            yield from self._one_by_one(file, math.inf)

    def _one_by_one(self, file: BinaryIO, end: float) -> Iterator[T]:
        decode = self._decoder.decode
        file.seek(self.offset)
        while self.offset < end and (line := file.readline(MAX_LINE_BYTES)):
            self.line = line
            try:
                record: T | None = decode(line)
            except (ValueError, RecursionError):
                record = self._mend(line)
            if record is not None:
                yield record
            elif line.endswith(b"\n") or _skip_overlong(file, line):
                self.skipped_lines += bool(line.strip())
                self.offset = file.tell()
                continue
            else:
                return
            self.offset += len(line)

    def in_bulk(self) -> Iterator[Iterable[T]]:
        """The same records in runs, about twice as fast, with `offset` and `line` not kept up for each."""
        with self._path.open("rb", buffering=2**12) as file:
            while chunk := _read_at(file, self.offset):
                end = chunk.rfind(b"\n") + 1
                try:
                    records = self._decoder.decode_lines(memoryview(chunk)[:end])
                except (ValueError, RecursionError):
                    records = []
                self.offset += end if records else 0
                start = self.offset
                yield records or self._one_by_one(file, start + len(chunk))
                if not records and self.offset == start:
                    return

    def cursor(self, state: bytes = b"") -> Cursor:
        return Cursor(self.offset, _seal(self._path, self.offset), state)

    def _mend(self, line: bytes) -> T | None:
        try:
            return decode_leniently(line, self._decoder) if len(line) < MAX_LINE_BYTES else None
        except (ValueError, RecursionError):
            return None


def decoded(data: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[T]) -> T | None:
    """None if it cannot be read even leniently."""
    try:
        try:
            return decoder.decode(data)
        except ValueError:
            return decode_leniently(bytes(data), decoder)
    except (ValueError, RecursionError):
        return None


def append(path: Path, records: Iterable[Any], expected_size: int) -> None:
    """Adds the records with one write, unless the file has changed since it was `expected_size` bytes long."""
    import shutil

    data = b"".join(msgspec.json.encode(record) + b"\n" for record in records)
    try:
        with open(path, "r+b", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_APPEND)) as file:
            if file.seek(0, os.SEEK_END) != expected_size:
                raise CannotCut("The session went on while the cut was being prepared. Try again.")
            if shutil.disk_usage(path).free < len(data) + _SPARE_BYTES:
                raise CannotCut(f"The disk that holds {path} is full. Free some space.")
            file.seek(max(expected_size - 1, 0))
            if file.read(1) not in (b"\n", b""):
                data = b"\n" + data
            if file.write(data) != len(data):
                # Ends the torn line, if there is room for that, so that the client's next record is not glued to it.
                file.write(b"\n")
                raise CannotCut(f"Only part of the cut fitted into {path}. Free some disk space.")
            os.fsync(file.fileno())
    except OSError as error:
        raise CannotCut(f"Cannot append to {path}: {error.strerror}.") from error


def unix_seconds(timestamp: object) -> float:
    """Of an ISO 8601 time, or 0."""
    try:
        return known_time(datetime.fromisoformat(timestamp).timestamp()) if isinstance(timestamp, str) else 0
    except (ValueError, OverflowError):
        return 0


def timestamp_now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _read_at(file: BinaryIO, offset: int) -> bytes:
    file.seek(offset)
    return file.read(_CHUNK_BYTES)


def _skip_overlong(file: BinaryIO, line: bytes) -> bool:
    """Reads past the rest of a line that is over the limit. False if it has no end yet."""
    if len(line) < MAX_LINE_BYTES:
        return False
    return any(piece.endswith(b"\n") for piece in iter(lambda: file.readline(_CHUNK_BYTES), b""))


def _seal(path: Path, offset: int) -> str:
    with path.open("rb", buffering=0) as file:
        head = file.read(min(offset, _SEAL_BYTES))
        file.seek(max(offset - _SEAL_BYTES, 0))
        return blake2b(head + file.read(min(offset, _SEAL_BYTES)), digest_size=8).hexdigest()
