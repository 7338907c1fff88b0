"""The benchmark's JSON files, which people may have edited or copied between machines."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from compact.errors import CompactError
from compact.files import replace_file

MAX_FILE_BYTES = 64 * 2**20

T = TypeVar("T")


def save(path: Path, value: Any) -> None:
    replace_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def load(path: Path, kind: type[T], what: str) -> T:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CompactError(f"{path} is larger than 64 MiB, which is the limit for {what}.")
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=kind)
    except UnicodeDecodeError as error:
        raise CompactError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        if str(error).endswith("`$.version`"):
            raise CompactError(f"{path} has a version that is not known. Upgrade compact.") from error
        raise CompactError(f"{path} is not {what}: {error}.") from error
