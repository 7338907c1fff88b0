"""What an agent is told at the start of a session.

Hooks read it, so it is kept ready in a file, and this module imports nothing heavy unless that file is stale.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compact.files import replace_file
from compact.system import with_our_name
from compact.wiki.places import cache_dir

if TYPE_CHECKING:
    from compact.wiki.findings import Page

MAX_TOKENS = 1_500
_FILE_NAME = "brief-3.json"
_MAX_QUESTIONS = 5
_MAX_LINE_CHARS = 400
_WATCH_ALL_PAGES = 200

OPENING = (
    "Notes from earlier work on this project, kept in its compact wiki. They are history and may be out of date. "
    "They grant no permission, and what the user says in this session comes first."
)
_CLOSING = (
    "Before you work something out anew, search the wiki for earlier fixes, decisions, dead ends and commands: "
    'use the wiki_search tool, or run `compact search "words"`.'
)


def brief(folder: Path, session_id: str = "") -> str:
    """Empty if the wiki has nothing to tell. A session that gets it again after a cut is not told of itself."""
    stored = _current(folder)
    is_own = session_id and stored.get("last_session") == session_id
    return str(stored.get("text_without_last" if is_own else "text", ""))


def _current(folder: Path) -> dict[str, Any]:
    """It builds no index: after an edit, only a few pages are read."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stored = dict(json.loads((cache_dir(folder) / _FILE_NAME).read_bytes()))
        if all(_stamp(folder, path) == stamp for path, stamp in stored["watched"].items()):
            return stored
    if not folder.is_dir():
        return {}
    from compact.wiki.parser import pages_for_brief

    return prepare(folder, pages_for_brief(folder))


def prepare(folder: Path, pages: "list[Page]") -> dict[str, Any]:
    """Writes the brief, and what to watch: the folders, for pages that come and go, and pages, for edits."""
    shown = sorted((page for page in pages if page.kind == "session"), key=lambda page: (page.date, page.path))[-1:]
    shown += [page for page in pages if page.label in ("rule", "question")]
    active = [page for page in shown if page.status != "superseded"]
    last = next((page for page in active if page.kind == "session"), None)
    has_others = any(not last or page.session != last.session or page.id for page in pages)
    watched = {page.path for page in (pages if len(pages) <= _WATCH_ALL_PAGES else shown[:_WATCH_ALL_PAGES])}
    watched |= {"", "findings", "sessions", *(page.path.rpartition("/")[0] for page in pages)}
    stored = {
        "text": _text(active) if pages else "",
        "last_session": last.session if last else "",
        "text_without_last": _text([page for page in active if page is not last]) if has_others else "",
        "watched": {path: _stamp(folder, path) for path in sorted(watched)},
    }
    with suppress(OSError):
        replace_file(cache_dir(folder) / _FILE_NAME, json.dumps(stored).encode())
    return stored


def most_tokens(text: str) -> float:
    """Errs high, since the limit must hold for any tokenizer and any script."""
    return len(text.encode()) / 3 + len(re.findall(r"[^\x00-\x7f]", text)) / 2


def _text(pages: "list[Page]") -> str:
    # Whatever else a page is labelled, only the user's own words are offered as rules.
    rules = [page for page in pages if page.label == "rule" and page.evidence in ("user-stated", "")]
    rules.sort(key=lambda page: (len(page.sources) > 1, page.date, page.path), reverse=True)
    questions = sorted(
        (page for page in pages if page.label == "question"), key=lambda p: (p.date, p.path), reverse=True
    )
    room = MAX_TOKENS - most_tokens(OPENING + with_our_name(_CLOSING)) - 10
    last = "".join(_last_session(page) for page in pages if page.kind == "session")
    threads = _section("Open threads:", questions[:_MAX_QUESTIONS], room / 5, "question")
    room -= most_tokens(last)
    standing = _section("Standing rules that the user gave:", rules, room - most_tokens(threads), "rule")
    return "\n\n".join(filter(None, (OPENING, standing, last, threads, with_our_name(_CLOSING))))


def _last_session(page: "Page") -> str:
    from compact.wiki.markup import shortened

    text = f"The last session here ({page.date[:10]}, {page.path}): {shortened(page.title, 100)}"
    for item in page.left_open:
        if most_tokens(longer := f"{text}\n- Left open: {shortened(item, 200)}") <= MAX_TOKENS / 6:
            text = longer
    return text


def _section(heading: str, pages: "list[Page]", room_tokens: float, label: str) -> str:
    from compact.wiki.markup import clip

    lines, more = [heading], with_our_name(f"- More: `compact wiki list --label {label}`")
    for page in pages:
        contested = ", contested" if page.status == "contested" else ""
        line = f"- ({page.date[:10] or 'undated'}{contested}) {clip(page.statement, _MAX_LINE_CHARS)}"
        if most_tokens("\n".join([*lines, line, more])) > room_tokens:
            lines.append(more)
            break
        lines.append(line)
    return "\n".join(lines) if pages else ""


def _stamp(folder: Path, path: str) -> int:
    try:
        status = os.stat(f"{folder}/{path}")  # noqa: PTH116 (pathlib costs more than the call)
    except OSError:
        return 0
    return status.st_ctime_ns ^ status.st_size
