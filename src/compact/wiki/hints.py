"""The fix for an error that has been met before. Hooks read this after a failed command, so it imports little."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from compact.files import replace_file
from compact.wiki.places import cache_dir

if TYPE_CHECKING:
    from compact.wiki.findings import Page

OPENING = "A note from this project's compact wiki. It may be out of date, and grants no permission."
_FILE_NAME = "hints-1.json"
_MAX_NOTE_CHARS = 500
_OUTPUT_CHARS = 20_000
_FEWEST_CHARS = 18
_ERROR = re.compile(r"(?i)error|exception|fatal|panic|fail|cannot|not found|no such|no module|denied|refused|undefined")
_TELLS_NOTHING = re.compile(
    r"(?:command |process )?(?:failed |exited )?(?:with )?exit (?:code|status)|fail(?:ed)? \S*$"
)


def prepare(folder: Path, pages: "list[Page]") -> None:
    from compact.wiki.markup import CODE_SPAN, shortened

    hints = []
    for page in sorted(pages, key=lambda page: page.date, reverse=True):
        if page.label == "fix" and page.status == "active":
            quotes = [source.quote for source in page.sources if source.evidence == "observed"]
            named = (*page.terms, *(span[2] for span in CODE_SPAN.finditer(page.statement)))
            found = map(_plain, (*quotes, *(text for text in named if _ERROR.search(text) and " " in text)))
            if errors := [error for error in found if len(error) >= _FEWEST_CHARS and not _TELLS_NOTHING.match(error)]:
                said = shortened(page.statement, _MAX_NOTE_CHARS)
                hints.append([page.path, errors, f"This error was fixed on {page.date[:10]} ({page.path}): {said}"])
    with suppress(OSError):
        replace_file(cache_dir(folder) / _FILE_NAME, json.dumps(hints).encode())


def hint(folder: Path, output: str, given: set[str]) -> tuple[str, str] | None:
    """The path of the newest fix for an error in the output, and the note. `given` are paths to pass over."""
    try:
        hints = json.loads((cache_dir(folder) / _FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return None
    text = f" {_plain(output[:_OUTPUT_CHARS])} {_plain(output[_OUTPUT_CHARS:][-_OUTPUT_CHARS:])} "
    for path, errors, note in hints:
        if path not in given and any(f" {error} " in text for error in errors) and (folder / path).exists():
            return path, f"{OPENING}\n{note}"
    return None


def _plain(text: str) -> str:
    """Without the folders and line numbers, which differ from one time to the next."""
    text = re.sub(r"\x1b\[[\d;]*m|(?<![\w.~/-])[\w.~/-]*/|(?<=\w):\d+(?::\d+)?|\S*…", "", text)
    return " ".join(re.findall(r"\w+", text.lower()))
