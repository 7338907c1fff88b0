"""Files of JSON lines that are only appended to, possibly by several proxies."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from compact.files import owner_only, private_dir

_ENCODER = msgspec.json.Encoder()


def append_records(path: Path, records: Sequence[Struct]) -> None:
    """With one write, on a fresh line even if the last was torn."""
    private_dir(path.parent)
    with open(path, "a+b", opener=owner_only) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        is_torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * is_torn + _ENCODER.encode_lines(records))
