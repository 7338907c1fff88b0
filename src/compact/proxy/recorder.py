"""Records each call without holding up its request: transcripts on one thread, the ledger on another."""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.assistants.proxied import Exchange, answered, ledger_key
from compact.cutting import lifecycle
from compact.cutting.evidence import confirm
from compact.history.context import Context
from compact.history.cuts import Cut
from compact.history.refs import digest
from compact.history.sessions import PROXIED, UNIQUE_ID_CHARS, Call, Session, Terms, title_from
from compact.history.steps import Step
from compact.ledger.database import is_damage
from compact.proxy.plans import Plan, RawReply
from compact.proxy.prefix_changes import PrefixChanges
from compact.proxy.transcripts import Transcript
from compact.wire.conversations import Conversation
from compact.wire.dialects.base import Answer
from compact.workspace import Workspace

_OPEN_TRANSCRIPTS = 256
_REQUEST_WAIT_SECONDS = 0.5
"""How long a request may wait for the ledger, or for the record of the answer before it."""
_BOOKKEEPING_WAIT_SECONDS = 10
_LEAST_PLAUSIBLE_SHARE = 0.2

_log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, flags: dict[str, Any]) -> None:
        self.flags, self.folder = flags, str(Path.cwd())
        self._files, self._ledger = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._local = threading.local()
        self._unfinished: dict[str, Future[None]] = {}
        self._sessions_lock = threading.Lock()
        self._changes = PrefixChanges()
        self._transcripts: dict[str, Transcript] = {}

    def workspace(self, wait_seconds: float = _REQUEST_WAIT_SECONDS) -> Workspace:
        """This thread's. It is opened anew if the ledger was replaced."""
        workspace: Workspace | None = getattr(self._local, "workspace", None)
        if workspace is None or workspace.ledger.database.is_replaced():
            workspace = self._local.workspace = Workspace(wait_seconds, **self.flags)
        return workspace

    @contextmanager
    def minding_damage(self) -> Iterator[None]:
        """Sets the ledger aside if this thread's work finds it damaged, so that the next has a new one."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                _log.warning(self._local.workspace.ledger.database.set_aside())
            raise

    def session_for(self, named: Session | None, conversation: Conversation | None, first_answer: str) -> Session:
        """Runs of one prompt are told apart by the model's first answer: its call's id, or else its text."""
        if named and named.assistant != PROXIED:
            return replace(named, cwd=self.folder)
        requests = (said.text for said in (conversation.opening if conversation else ()) if said.origin != "harness")
        unnamed_id = digest(conversation.seals[0] if conversation else "", first_answer.strip(), digits=16)
        session = named or Session(PROXIED, unnamed_id, "")
        return replace(session, cwd=self.folder, title=title_from(next(requests, "")))

    def transcript(self, session: Session) -> Transcript:
        with self._sessions_lock:
            transcript = self._transcripts.pop(session.id, None) or Transcript(session)
            self._transcripts[session.id] = transcript
            if len(self._transcripts) > _OPEN_TRANSCRIPTS:
                del self._transcripts[next(iter(self._transcripts))]
        return transcript

    def await_answer(self, seal: str) -> None:
        """A quick client asks again before the usage of its last call has been read."""
        if unfinished := self._unfinished.get(seal):
            wait([unfinished], _REQUEST_WAIT_SECONDS)

    def record(self, plan: Plan, reply: RawReply, then: Callable[[Plan, Exchange], None]) -> None:
        seal = plan.conversation.seals[-1] if plan.conversation else ""
        future = self._unfinished[seal] = self._files.submit(_logged, self._record, plan, reply, then)
        future.add_done_callback(lambda _: self._unfinished.pop(seal, None))

    def in_ledger(self, work: Callable[[Workspace], object]) -> None:
        self._ledger.submit(_logged, self.minding_damage()(lambda: work(self.workspace(_BOOKKEEPING_WAIT_SECONDS))))

    def close(self) -> None:
        self._files.shutdown()
        self._ledger.shutdown()

    def _record(self, plan: Plan, reply: RawReply, then: Callable[[Plan, Exchange], None]) -> None:
        answer = _answer(plan, reply)
        conversation = None if plan.is_aside else plan.conversation
        session = plan.session = plan.session or self.session_for(None, conversation, answer.call_id or answer.text)
        session = replace(session, window_tokens=plan.server.window_tokens or session.window_tokens)
        model = answer.model or plan.model
        key = _key(plan, answer, reply.request_id)
        call = Call(
            key, session.id, plan.ask.at, model, answer.usage, plan.server.provider, copied=True, aside=plan.is_aside
        )
        change = self._changes.before(session.id, plan.body) if plan.body and conversation else ""
        call = replace(call, terms=_terms(plan, answer), change=change)
        cut = plan.layout.cut if plan.rewritten else None
        exchange = Exchange(
            conversation.seals[-1] if conversation else "",
            call,
            answer.text if conversation else "",
            cut.id if cut else "",
            _is_measured(plan, cut, answer),
            answer.seconds,
        )
        try:
            self.transcript(session).add(conversation, exchange)
            for other in answer.calls_beside(replace(call, key=ledger_key(key))):
                self.transcript(session).add(None, Exchange("", other))
        finally:
            then(plan, exchange)


def _answer(plan: Plan, reply: RawReply) -> Answer:
    try:
        return reply.answer(plan.ask.dialect)
    except Exception as error:
        _log.warning("An answer was not understood (%s), so its cost is unknown.", type(error).__name__)
        return Answer()


def _terms(plan: Plan, answer: Answer) -> Terms | None:
    """A write that lives longer costs more, so its lifetime counts as a tier."""
    if not (answer.usage.cache_write_tokens and plan.asked_lifetime):
        return answer.terms
    terms = answer.terms or Terms()
    return replace(terms, tier=f"{terms.tier} {plan.asked_lifetime}".strip())


def _key(plan: Plan, answer: Answer, request_id: str) -> str:
    """As the assistants' transcripts have it. A short id may come again, so such a call is paired by its size."""
    is_kept = plan.ask.session and adapter_named(plan.ask.session.assistant).keeps_response_ids
    is_unique = len(answer.id) >= UNIQUE_ID_CHARS
    if answer.id and plan.ask.dialect.name == "anthropic" and (request_id or is_kept or is_unique):
        return f"{answer.id}:{request_id}"
    return answer.id if is_unique else f"proxy:{os.urandom(12).hex()}"


def _is_measured(plan: Plan, cut: Cut | None, answer: Answer) -> bool:
    """Some local servers count only the part of a prompt that they had not cached."""
    if plan.context is None:
        return answer.usage.prompt_tokens > 0
    expected = cut.tokens_after if cut and cut != plan.context.cut else plan.context.tokens
    return answer.usage.prompt_tokens > _LEAST_PLAUSIBLE_SHARE * expected


def settle(workspace: Workspace, context: Context, cut: Cut, exchange: Exchange) -> None:
    """Marks the cut as consumed by this exchange, unless an earlier one carried it."""
    record = workspace.ledger.cuts.record(cut.id)
    if record is None or record.state in ("ready", "applied"):
        # It may not be applied yet: the ledger was locked for long or is a new one, or a proxy was killed.
        lifecycle.apply(workspace.ledger, context.history.session, cut, "proxy")
        steps = (*context.history.steps, answered(Step(exchange.call.key), exchange))
        confirm(workspace, replace(context.history, steps=steps), cut, len(steps) - 1)


def _logged(work: Callable[..., object], *arguments: Any) -> None:
    try:
        work(*arguments)
    except Exception:
        _log.exception("The proxy could not record a call.")
