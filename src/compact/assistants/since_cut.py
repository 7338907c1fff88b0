"""Looks through what a client wrote after a cut, without reading the rest of its transcript."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from compact.assistants.jsonl import decoded, unix_seconds

_RECORD = msgspec.json.Decoder(dict[str, Any])


def records_since(path: Path, cut_id: str, sign: bytes) -> Iterator[dict[str, Any]]:
    """Those that hold the sign and follow the first mention of the cut, newest first. Not the cut's older copies."""
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if (mention := data.find(cut_id.encode())) >= 0:
            first, *later = data[data.rfind(b"\n", 0, mention) + 1 :].split(b"\n")
            cut_at = unix_seconds((decoded(first, _RECORD) or {}).get("timestamp"))
            records = filter(None, (decoded(line, _RECORD) for line in reversed(later) if sign in line))
            yield from (record for record in records if unix_seconds(record.get("timestamp")) >= cut_at)
