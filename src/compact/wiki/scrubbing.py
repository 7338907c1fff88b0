"""Finds the secrets that a wiki already holds, and takes them out of its pages, their names and its git history."""

import re
from collections.abc import Iterator
from pathlib import Path

from compact.files import replace_file
from compact.wiki import repository
from compact.wiki.files import stamps
from compact.wiki.places import is_ours
from compact.wiki.redaction import MASK, redact, without

_NAME_PART_CHARS = 6


def history_has_secret(folder: Path, after: str = "") -> bool:
    added = "\n".join(repository.lines_ever_added(folder, after)) if is_ours(folder) else ""
    return redact(added).count(MASK) > added.count(MASK)


def scrub(folder: Path) -> list[str]:
    """The paths of the pages that held one. The caller holds the wiki's lock."""
    secrets: set[str] = set()
    before = dict(_texts(folder))
    clean = {path: redact(text, secrets) for path, text in before.items()}
    renamed = {path: name for path in before if (name := _clean_name(path, secrets)) != path}
    changed = []
    for path, text in clean.items():
        for old, new in renamed.items():
            text = text.replace(old.rpartition("/")[2], new.rpartition("/")[2])
        if (text := without(text, secrets)) != before[path] or path in renamed:
            replace_file(folder / renamed.get(path, path), text.encode(errors="surrogateescape"))
            changed.append(renamed.get(path, path))
        if path in renamed:
            (folder / path).unlink()
    return changed


def _texts(folder: Path) -> Iterator[tuple[str, str]]:
    """Every byte is kept, so that only the secret changes."""
    for path in sorted(stamps(folder)):
        if not (folder / path).is_symlink():
            yield path, (folder / path).read_bytes().decode(errors="surrogateescape")


def _clean_name(path: str, secrets: set[str]) -> str:
    """A finding's file is named by the words of its title, in lower case and perhaps cut short."""
    if not (name := re.fullmatch(r"(findings/)(.+)(-[0-9a-f]{8}\.md)", path)):
        return path
    parts = {part for secret in secrets for part in re.findall(r"[^\W_]+", secret.lower())}
    words = (
        "redacted" if len(word) >= _NAME_PART_CHARS and any(part.startswith(word) for part in parts) else word
        for word in name[2].split("-")
    )
    return name[1] + "-".join(words) + name[3]
