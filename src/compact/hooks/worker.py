"""Does what a hook has no time for, and exits: takes a session over its boundary, or writes a summary."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from compact.errors import CompactError
from compact.files import private_dir
from compact.hooks.entry import log_failure
from compact.hooks.sessions import start_worker
from compact.hooks.wiki_notes import noted_chars
from compact.locations import state_dir

if TYPE_CHECKING:
    from compact.history.sessions import Session
    from compact.workspace import Workspace

_LIFE_SECONDS = 900
"""Enough for a summariser's retries."""
_CLOSE_WAIT_SECONDS = 10
_QUIET_SECONDS = 0.5
_POLL_SECONDS = 5
_SINCE_THE_START = 1


def main(job: str, assistant: str, session_id: str, path: str, cold_at: str = "") -> None:
    """`job` is "ended", "learn" for a session that goes on, or "wait" for a cut that is due once the cache is cold."""
    from filelock import FileLock, Timeout

    from compact.history.refs import digest

    name = private_dir(state_dir() / "locks") / f"worker-{digest(job, assistant, session_id, digits=4)}"
    if job == "wait":
        with suppress(Timeout):
            with FileLock(f"{name}-{digest(path)}", mode=0o600).acquire(blocking=False):
                # By the clock, which goes on while the machine sleeps.
                while time.time() < float(cold_at) and Path(path).exists():
                    time.sleep(min(_POLL_SECONDS, max(float(cold_at) - time.time(), 0)))
            if Path(path).exists():
                main("ended", assistant, session_id, path)
        return
    end_of_life = threading.Timer(_LIFE_SECONDS, os._exit, [1])
    end_of_life.daemon = True
    end_of_life.start()
    # One works and one waits, since the session may have ended again meanwhile. More would find nothing to do.
    waiting, working = FileLock(f"{name}-next", mode=0o600), FileLock(name, mode=0o600)
    with suppress(Timeout):
        with waiting.acquire(blocking=False):
            working.acquire()
        _work(job, assistant, session_id, path)


def _work(job: str, assistant: str, session_id: str, path: str) -> None:
    from compact.assistants import adapter_named
    from compact.history.sessions import Session
    from compact.hooks.claude.summaries import abandon_unfinished
    from compact.reports.accounts import family_report
    from compact.sessions.intake import Source, catch_up
    from compact.watch.jobs import try_cut, try_learn
    from compact.workspace import open_workspace

    can_cut = job == "ended" and adapter_named(assistant).cuts_at_boundaries
    is_closed = can_cut and _wait_until_closed(assistant, session_id, path)
    with open_workspace() as workspace:
        catch_up(workspace, [Source(assistant, path)])
        if not (row := workspace.ledger.sessions.row(Session(assistant, session_id, path))):
            return
        notices = []
        # A plugin that runs has noted it already.
        if job == "ended" and (
            noted_chars(session_id) or not (adapter_named(assistant).cuts_live and row.overhead_tokens)
        ):
            _charge_overhead(workspace, row.session)
        if is_closed:
            abandon_unfinished(workspace, row.session)
            notice, retry_seconds = try_cut(workspace, row.session)
            notices.append(notice)
            if retry_seconds is not None:
                # In a new process, which holds no transcript in memory while it waits.
                start_worker("wait", assistant, session_id, path, str(time.time() + retry_seconds + 1))
        for notice in (*notices, *try_learn(workspace, row.session, is_watched=False)):
            if notice.kind == "warning":
                log_failure(f"hook {assistant} session-end", CompactError(notice.text))
        family_report(workspace, row.session)


def _summarise(assistant: str, session_id: str, request_id: str) -> None:
    from compact.cutting.summaries import write_summary
    from compact.history.sessions import Session
    from compact.workspace import open_workspace

    with open_workspace() as workspace:
        if summary := workspace.ledger.cuts.summary(request_id):
            write_summary(workspace, Session(assistant, session_id, ""), summary.request)


def _charge_overhead(workspace: "Workspace", session: "Session") -> None:
    """Our tools and the brief count against the saving, from the session's first call."""
    from compact.hooks.tools import overhead_tokens
    from compact.wiki.brief import OPENING
    from compact.workspace import history_of

    history = history_of(workspace, session)
    notes_chars = sum(len(message.text) for message in history.opening if OPENING in message.text)
    tokens = overhead_tokens(workspace.config_for(session.cwd).policy, notes_chars + noted_chars(session.id))
    workspace.ledger.sessions.note_overhead(session, tokens, since=_SINCE_THE_START)


def _wait_until_closed(assistant: str, session_id: str, path: str) -> bool:
    """Where nothing tells whether a client has it open, the end that it announced counts once the file is quiet."""
    from compact.assistants import adapter_named
    from compact.history.sessions import Session

    deadline = time.monotonic() + _CLOSE_WAIT_SECONDS
    while time.monotonic() < deadline:
        is_open = adapter_named(assistant).is_open(Session(assistant, session_id, path))
        if is_open is False or (is_open is None and time.time() - Path(path).stat().st_mtime > _QUIET_SECONDS):
            return True
        time.sleep(0.05)
    return False


if __name__ == "__main__":
    is_summary = sys.argv[1] == "summarise"
    try:
        _summarise(*sys.argv[2:]) if is_summary else main(*sys.argv[1:])
    except Exception as failure:
        log_failure(f"the summary of {sys.argv[3]}" if is_summary else f"hook {sys.argv[2]} session-end", failure)
