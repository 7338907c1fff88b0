"""The benchmark's JSON files, which people may have edited or copied between machines."""

import json
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar

import msgspec

from compact.errors import CompactError
from compact.files import replace_file

MAX_FILE_BYTES = 64 * 2**20

T = TypeVar("T")


def save(path: Path, value: Any) -> None:
    replace_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def load(path: Path, kind: type[T] | UnionType, what: str) -> T:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CompactError(f"{path} is larger than 64 MiB, which is the limit for {what}.")
    try:
        # Unlike msgspec, json names the line of a slip, and takes the byte order marks that Windows writes.
        fields = json.loads(path.read_bytes(), strict=False)
        if isinstance(fields, dict) and isinstance(version := fields.get("version"), int) and version > 1:
            raise CompactError(f"{path} has version {version}, and only 1 is known. Upgrade compact.")
        value: T = msgspec.convert(fields, kind)
    except UnicodeDecodeError as error:
        raise CompactError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise CompactError(f"{path} is not {what}. Look at the commas and quotes before {place}.") from error
    except (ValueError, RecursionError) as error:
        raise CompactError(f"{path} is not {what}: {error}.") from error
    return value
