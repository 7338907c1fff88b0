"""The markdown files in a folder."""

import os
import re
from pathlib import Path

MAX_PAGE_CHARS = 500_000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)


def stamps(folder: Path) -> dict[str, int]:
    """Each page's path, with a number that changes when the page does. Links out of the folder are not followed."""
    found: dict[str, int] = {}
    top = os.path.realpath(folder) + os.sep
    pending = [""]
    while pending:
        below = pending.pop()
        try:
            with os.scandir(top + below) as listing:
                entries = list(listing)
        except OSError:
            continue
        for entry in entries:
            name = entry.name
            # A name that is not printable may not be valid text, which the index could not hold.
            if name[0] == "." or not (name.isprintable() or name.encode(errors="ignore").decode() == name):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    if name != "node_modules":
                        pending.append(f"{below}{name}/")
                elif (
                    name.lower().endswith((".md", ".markdown"))
                    and entry.is_file()
                    and (not entry.is_symlink() or os.path.realpath(entry).startswith(top))
                ):
                    status = entry.stat()
                    found[below + name] = status.st_ctime_ns ^ (status.st_mtime_ns >> 1) ^ status.st_size
            except OSError:
                continue
    return found


def page_text(file: Path, max_chars: int = MAX_PAGE_CHARS) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(max_chars)


def split_front_matter(text: str) -> tuple[str | None, str]:
    found = _FRONT_MATTER.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)
