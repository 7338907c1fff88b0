"""Understands a request, and never fails it: whatever goes wrong, there is a plan that the provider accepts."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.assistants.proxied import Exchange
from compact.history.context import Context
from compact.history.cuts import Cut
from compact.history.sessions import PROXIED
from compact.proxy.compression import inflate
from compact.proxy.contexts import context_in
from compact.proxy.interjections import add_interjections
from compact.proxy.plans import Ask, Plan, RawReply
from compact.proxy.recorder import Recorder
from compact.wire.bodies import split
from compact.wire.conversations import Conversation, ConversationReader
from compact.wire.refusals import Refusal

_log = logging.getLogger(__name__)


class Planner(ABC):
    """`plan` and `replan` block, and run on any thread."""

    def __init__(self, recorder: Recorder, announce: Callable[[str], None]) -> None:
        self._recorder, self._announce, self._reader = recorder, announce, ConversationReader()

    def plan(self, ask: Ask) -> Plan:
        plan = Plan(ask, session=ask.session, is_aside=ask.is_aside)
        with suppress(ValueError, RecursionError):  # The provider says what is wrong with it.
            plan.body = split(inflate(ask.data, ask.coding), ask.dialect.items_key)
        try:
            self._understand(plan)
            if plan.conversation and plan.conversation.steps:
                with self._recorder.minding_damage():
                    self._lay_out(plan, plan.conversation)
        except Exception:
            plan.has_fault = True
            _log.exception("The proxy could not work on a request, and forwards it as the last one was.")
        self._write(plan)
        return plan

    def replan(self, plan: Plan, refusal: Refusal, words: str) -> bool:
        """Changes the plan, if that may cure the provider's refusal."""
        return False

    def answered(self, plan: Plan, reply: RawReply) -> None:
        if plan.ask.is_billed:
            self._recorder.record(plan, reply, self._recorded)

    def carry_over(self) -> None:  # noqa: B027
        """Writes each session's last cut into its transcript, so that a resume without the proxy has it."""

    def close(self) -> None:
        self._recorder.close()

    @abstractmethod
    def outcome(self) -> str:
        """One sentence on all that it has done."""

    @abstractmethod
    def _lay_out(self, plan: Plan, conversation: Conversation) -> None:
        """Sets `plan.found` and `plan.layout`."""

    def _write(self, plan: Plan) -> None:  # noqa: B027
        """Sets `plan.rewritten`."""

    @abstractmethod
    def _recorded(self, plan: Plan, exchange: Exchange) -> None: ...

    def _understand(self, plan: Plan) -> None:
        body, dialect, named = plan.body, plan.ask.dialect, plan.ask.session
        if body is None or not dialect.can_cut(body):
            return
        adapter = adapter_named(named.assistant if named else PROXIED)
        speech = adapter.speech.of_subagent(named and named.parent_id)
        conversation = plan.conversation = self._reader.read(dialect, body.items, speech)
        if conversation.steps:
            first = conversation.steps[0]
            first_answer = first.calls[0].id if first.calls and first.calls[0].id else first.text
            plan.session = self._recorder.session_for(named, conversation, first_answer)
        elif named:
            plan.session = self._recorder.session_for(named, conversation, "")
        plan.is_aside |= adapter.is_aside(conversation.steps, body.offers('"name"'))

    def _context(self, plan: Plan, cut: Cut | None) -> Context:
        assert plan.body and plan.conversation and plan.session
        self._recorder.await_answer(plan.conversation.seals[-2])
        exchanges = self._recorder.transcript(plan.session).exchanges
        # The assistant's own transcript may have told the ledger of its project and window.
        row = self._recorder.workspace().ledger.sessions.row(plan.session)
        session = row.session if row else plan.session
        session = replace(session, window_tokens=plan.server.window_tokens or session.window_tokens)
        add_interjections(session, plan.conversation.steps)
        return context_in(plan.body, plan.conversation, session, cut, exchanges)
