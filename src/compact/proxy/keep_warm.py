"""Sends a session's last request again in a pause, with one more message, to keep its cache warm."""

import logging
import threading
import time
from dataclasses import replace
from typing import Any

from compact.assistants import adapter_named
from compact.cutting import keep_warm
from compact.history.sessions import Call, Session
from compact.proxy.plans import Plan
from compact.wire.bodies import split
from compact.workspace import open_workspace

_ANSWER_SECONDS = 60

_log = logging.getLogger(__name__)


class Warmer:
    def __init__(self, flags: dict[str, Any]) -> None:
        self._flags = flags
        self._stops: dict[str, threading.Event] = {}

    def follow(self, plan: Plan, session: Session, last: Call) -> None:
        """Until the session's next request."""
        self.stop(session.id)
        stop = self._stops[session.id] = threading.Event()
        threading.Thread(target=self._warm, args=(plan, session, last, stop), daemon=True).start()

    def stop(self, session_id: str) -> None:
        if stop := self._stops.pop(session_id, None):
            stop.set()

    def close(self) -> None:
        for session_id in list(self._stops):
            self.stop(session_id)

    def _warm(self, plan: Plan, session: Session, last: Call, stop: threading.Event) -> None:
        sent_at, made = plan.ask.at, 0
        try:
            while (seconds := self._seconds_between(session, last, made)) is not None:
                if stop.wait(sent_at + seconds - time.time()) or self._seconds_between(session, last, made) is None:
                    return
                # After the machine has slept, the cache is gone.
                if time.time() > sent_at + seconds + keep_warm.MARGIN_SECONDS:
                    return
                sent_at, made = time.time(), made + 1
                if not self._send(plan, session, last):
                    return
        except Exception:
            _log.exception("A session could not be kept warm.")

    def _seconds_between(self, session: Session, last: Call, made: int) -> float | None:
        with open_workspace(**self._flags) as workspace:
            known = row.session if (row := workspace.ledger.sessions.row(session)) else session
            has_quit = known.path and adapter_named(known.assistant).is_open(known) is False
            return None if has_quit else keep_warm.seconds_between(workspace, known, last, made)

    def _send(self, plan: Plan, session: Session, last: Call) -> bool:
        dialect = plan.ask.dialect
        body = split(plan.rewritten, dialect.items_key) if plan.rewritten else plan.body
        if not (body and plan.ask.send_again):
            return False
        body = replace(body, items=dialect.with_follow_up(body.items, keep_warm.PROMPT, plan.layout.joins_blocks))
        if (reply := plan.ask.send_again(body.to_bytes(), _ANSWER_SECONDS)) is None:
            return False
        usage = reply.answer(dialect).usage
        with open_workspace(**self._flags) as workspace:
            return keep_warm.charge(workspace, session, last, usage)
