"""Looks through what a client wrote after a cut, without reading the rest of its transcript."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from compact.assistants.jsonl import decoded

_RECORD = msgspec.json.Decoder(dict[str, Any])


def records_since(path: Path, cut_id: str, sign: bytes) -> Iterator[dict[str, Any]]:
    """Those that hold the sign and follow the first mention of the cut, newest first."""
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        start = data.find(cut_id.encode())
        lines = data[start:].split(b"\n")[1:] if start >= 0 else []
        yield from filter(None, (decoded(line, _RECORD) for line in reversed(lines) if sign in line))
