"""Signs in the ledger that a route has stopped working, although nothing reported an error."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from compact.assistants.base import Adapter, Cursor
from compact.errors import CompactError
from compact.install.installer import Problem
from compact.ledger.cuts import CutRecord
from compact.reports.accounts import SessionReport
from compact.wording import counted, duration, one_line

_NEWEST = 5
_ENOUGH = 3
_RECENT_SECONDS = 7 * 86_400
_HOOK_SLACK_SECONDS = 600
_SAMPLE_BYTES = 2**22
_USAGE = re.compile(
    rb'(?i)"(?:(?:input|output|prompt|completion)_?token(?:s|count)"|(?:usage|tokens)": ?\{[^{}]{0,200}?"): ?[1-9]'
)
"""A count of tokens above zero, in any client's spelling."""


def unread_sessions(adapter: Adapter, reports: Sequence[SessionReport]) -> Iterator[Problem]:
    """Only the newest are looked at, since a format changes with an upgrade."""
    cure = f"Upgrade compact. To see which routes still work: compact doctor --self-test --assistant {adapter.name}"
    counted_paths = {report.session.path for report in reports if report.totals.calls}
    newest = sorted(map(Path, adapter.find()), key=_written_at, reverse=True)[:_NEWEST]
    if unread := [why for path in newest if str(path) not in counted_paths and (why := _why_unread(adapter, path))]:
        yield Problem(f"{counted(len(unread), 'recent transcript')} cannot be read. {unread[0]}", cure)
        return
    # In a database, new sessions may lie unread beside older ones that still count.
    prompted = sorted((one for one in reports if one.session.title), key=lambda one: one.session.active_at)[-_ENOUGH:]
    paths = {one.session.path for one in prompted}
    if len(prompted) == _ENOUGH and len(paths) == 1 and not any(one.totals.calls for one in prompted):
        yield Problem(f"We can read no call of the newest {_ENOUGH} sessions in {paths.pop()}.", cure)


def silent_hooks(reports: Sequence[SessionReport], installed_at: float, heard_at: float) -> Iterator[Problem]:
    """Each client calls us when a session starts. One session may have been run without plugins on purpose."""
    starts = [one.account.epochs[0].started_at for one in reports if one.account.epochs and not one.session.parent_id]
    unheard = sum(start > max(installed_at, heard_at + _HOOK_SLACK_SECONDS) for start in starts)
    if heard_at < installed_at < max((one.session.active_at for one in reports), default=0):
        yield Problem(
            "It has been used since the installation, but no hook has called us.",
            "Restart it: a session that was already open does not have the hooks. Check that its hooks are allowed.",
        )
    elif heard_at and unheard > 1:
        yield Problem(
            f"No hook has called us for {duration(time.time() - heard_at)}, in which {unheard} sessions began.",
            "An upgrade of it may have stopped the plugin from loading. To find out: compact doctor --self-test",
        )


def lost_cuts(reports: Sequence[SessionReport]) -> Iterator[Problem]:
    cuts = (cut for report in reports for cut in report.account.cuts if cut.was_consumed or _is_lost(cut))
    recent = sorted((cut for cut in cuts if _ended_at(cut) > time.time() - _RECENT_SECONDS), key=_ended_at)
    for route in sorted({cut.route for cut in recent}):
        newest = [cut for cut in recent if cut.route == route][-_NEWEST:]
        if len(lost := list(filter(_is_lost, newest))) >= _ENOUGH:
            [(why, _)] = Counter(cut.note for cut in lost).most_common(1)
            yield Problem(
                f"{len(lost)} of the last {len(newest)} cuts on the {route} route were taken back or failed, "
                f"mostly because: {one_line(why)[:300].rstrip('.')}.",
                "`compact epochs SESSION` gives each reason. To try the route by itself: compact doctor --self-test",
            )


def _is_lost(cut: CutRecord) -> bool:
    """Neither the user's own `undo`, which leaves no note, nor a summary that was not needed after all."""
    has_ended = cut.state == "failed" or (cut.state in ("abandoned", "undone") and "applied" in cut.reached)
    return has_ended and bool(cut.note) and not cut.was_consumed


def _ended_at(cut: CutRecord) -> float:
    return max(cut.reached.values(), default=0)


def _written_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime if path.is_file() else 0
    return 0


def _why_unread(adapter: Adapter, path: Path) -> str:
    """A session in which the model never answered has no call either, and no count of tokens."""
    try:
        if not path.is_file() or adapter.scan(path, Cursor()).calls:
            return ""
        for file in filter(Path.is_file, (path, Path(f"{path}-wal"))):
            with file.open("rb") as data:
                if _USAGE.search(data.read(_SAMPLE_BYTES)):
                    return f"{path} counts tokens, but holds no call in a format that we know."
    except OSError as error:
        return f"{path}: {error.strerror}."
    except (CompactError, ValueError, LookupError, TypeError, RecursionError) as error:
        return f"{path}: {one_line(str(error))[:300]}"
    return ""
