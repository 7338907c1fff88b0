"""Replays each conversation's stored cut, asks the policy for the next, and answers the provider's refusals."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from msgspec.structs import replace

from compact.assistants.proxied import Exchange
from compact.config import load_config
from compact.cutting import inbox, lifecycle
from compact.cutting.announcement import announcement
from compact.cutting.controls import note_refusal
from compact.cutting.pipeline import Delivery, cut_session
from compact.cutting.summaries import write_summary
from compact.cutting.summarisers.failures import safe_message
from compact.errors import CompactError
from compact.history.cuts import Cut, SummaryRequest
from compact.history.providers import LONG_LIFETIMES, binds_thinking
from compact.history.sessions import PROXIED, Session
from compact.history.situation import moment_after
from compact.history.steps import Step
from compact.policies.blocks import LAST_RESORT
from compact.proxy.continuations import continued_summary
from compact.proxy.keep_warm import Warmer
from compact.proxy.layouts import Layouts, layouts_folder
from compact.proxy.planner import Planner
from compact.proxy.plans import Plan
from compact.proxy.recorder import Recorder, settle
from compact.reports.curves import note_proxied
from compact.sessions.intake import Source, catch_up
from compact.watch.boundary import carry_over
from compact.wire.conversations import Conversation
from compact.wire.refusals import Refusal
from compact.wire.splice import UNTOUCHED, Layout, spliced, without_any_thinking
from compact.wording import counted, short_id
from compact.workspace import Workspace, open_workspace

_OPEN_CONVERSATIONS = 128
_STEPS_UNCUT_AFTER_REFUSAL = 10
_SUMMARY_GRACE_SECONDS = 5

_log = logging.getLogger(__name__)


class Cutter(Planner):
    def __init__(self, recorder: Recorder, announce: Callable[[str], None]) -> None:
        super().__init__(recorder, announce)
        self._layouts = lru_cache(_OPEN_CONVERSATIONS)(lambda name: Layouts(layouts_folder() / f"{name}.jsonl"))
        self._summaries: dict[str, threading.Thread] = {}
        self._last_cuts: dict[str, tuple[Session, Cut, Step]] = {}
        self._models: dict[str, str] = {}
        """As each session last asked for it. An answer may spell it another way."""
        self._warmer, self._keeps_warm = Warmer(recorder.flags), load_config().keep_warm.calls > 0
        self._calls = self._cuts = 0

    def replan(self, plan: Plan, refusal: Refusal, words: str) -> bool:
        """Tries the cure that the refusal names. Failing that, a new cut loses its breakpoint, then is taken back."""
        refused = plan.rewritten
        try:
            if refusal == "overflow":
                self._cut_harder(plan)
                return plan.rewritten != refused
            if refusal == "unexplained":
                # Probably passing trouble, so the cut goes only at the client's retry, and is not blamed.
                if plan.is_retry:
                    self._take_back(plan)
                return plan.rewritten != refused
            if refusal == "thinking":
                self._drop_thinking(plan)
            elif refusal == "alternation" and plan.layout.cut and not plan.layout.joins_blocks:
                self._change(plan, replace(plan.layout, joins_blocks=True))
            if plan.rewritten == refused and plan.layout.cut and plan.layout.marks_cache:
                self._try_unmarked(plan)
            if plan.rewritten == refused and plan.layout.cut != plan.found.cut:
                plan.refusal = safe_message(words)
                self._take_back(plan)
        except Exception:
            _log.exception("The proxy could not answer the provider's refusal, and passes it on.")
        return plan.rewritten != refused

    def outcome(self) -> str:
        if not self._calls:
            return "No model call was answered through the proxy."
        return f"{counted(self._calls, 'call')} through the proxy, {counted(self._cuts, 'cut')}. See: compact report"

    def carry_over(self) -> None:
        for session, cut, first_kept in self._last_cuts.values():
            try:
                carry_over(self._recorder.workspace(), session, cut, first_kept)
            except (CompactError, OSError, sqlite3.Error) as error:
                _log.warning("Session %s keeps its cut only through the proxy: %s", short_id(session.id), error)

    def close(self) -> None:
        self._warmer.close()
        deadline = time.monotonic() + _SUMMARY_GRACE_SECONDS
        for summary_id, thread in list(self._summaries.items()):
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self._abandon(summary_id, "the proxy stopped before its summary came back")
        super().close()

    def _lay_out(self, plan: Plan, conversation: Conversation) -> None:
        layouts = self._layouts(conversation.steps[0].id)
        # Recording the answer before may still store that the provider takes no breakpoint.
        self._recorder.await_answer(conversation.seals[-2])
        with layouts.lock:
            plan.found = plan.layout = layouts.current(conversation, plan.model)
            if plan.found.cut and plan.session and plan.session.id not in self._last_cuts:
                self._catch_up(plan.session)
            if self._is_undone(plan.found):
                earlier = next((old for old in layouts.along(conversation) if not self._is_undone(old)), UNTOUCHED)
                plan.found = plan.layout = plan.found.with_cut(earlier.cut, len(conversation.steps), plan.model)
                layouts.change(conversation, plan.layout)
            if plan.is_aside or not conversation.is_understood:
                return
            plan.context = self._context(plan, plan.found.cut)
            self._warmer.stop(plan.context.history.session.id)
            if len(conversation.steps) > 1 and len(conversation.steps) >= plan.found.quiet_until:
                self._decide(plan)
            self._remind(plan, conversation)
            if self._is_untried(plan, conversation):
                before = (old for old in layouts.along(conversation) if old.cut != plan.found.cut)
                plan.found, plan.is_retry = next(before, UNTOUCHED), True

    def _is_untried(self, plan: Plan, conversation: Conversation) -> bool:
        cut = plan.layout.cut
        if not (cut and plan.session and cut == plan.found.cut and cut.newest_id == conversation.steps[-1].id):
            return False
        return all(each.cut_id != cut.id for each in list(self._recorder.transcript(plan.session).exchanges.values()))

    def _take_back(self, plan: Plan) -> None:
        assert plan.conversation
        self._change(plan, replace(plan.found, quiet_until=len(plan.conversation.steps) + _STEPS_UNCUT_AFTER_REFUSAL))

    def _catch_up(self, session: Session) -> None:
        """It may have gone on without the proxy, which ended its cuts."""
        workspace = self._recorder.workspace()
        if (row := workspace.ledger.sessions.row(session)) and row.session.path and session.assistant != PROXIED:
            with suppress(sqlite3.OperationalError):
                catch_up(workspace, [Source(session.assistant, row.session.path)])

    def _is_undone(self, layout: Layout) -> bool:
        record = self._recorder.workspace().ledger.cuts.record(layout.cut.id) if layout.cut else None
        return record is not None and record.state == "undone"

    def _decide(self, plan: Plan) -> None:
        assert plan.context and plan.conversation and plan.session
        workspace, moment = self._recorder.workspace(), moment_after(plan.conversation.steps)
        delivery = Delivery(
            "proxy",
            partial(self._deliver, plan),
            lambda cut: "" if _is_harder(cut, plan) else "no smaller cut can be made",
            summarise_later=partial(self._summarise_later, workspace, plan),
            summarise_now=partial(continued_summary, plan, workspace.config.summariser),
            record_later=self._recorder.in_ledger,
            new_model=plan.model * (self._models.get(plan.session.id, plan.model) != plan.model),
            ttl_seconds=LONG_LIFETIMES.get(plan.asked_lifetime, 0),
        )
        cut_session(workspace, plan.context, moment, delivery, forced=plan.pressure > 0, pressure=plan.pressure)

    def _deliver(self, plan: Plan, cut: Cut) -> None:
        assert plan.conversation and plan.session
        try:
            # Its refs must work before the model can see them.
            self._recorder.transcript(plan.session).add(plan.conversation)
            self._change(plan, plan.layout.with_cut(cut, len(plan.conversation.steps), plan.model))
        except Exception:
            self._abandon(cut.id, "it could not be stored")
            raise

    def _remind(self, plan: Plan, conversation: Conversation) -> None:
        assert plan.body and plan.context
        policy, settings = self._recorder.workspace().config_for(plan.context.history.session.cwd).chosen()
        guidance, layout, newest = policy.guidance, plan.layout, len(conversation.steps) - 1
        if not guidance or newest in layout.reminders or not plan.body.offers(guidance.closing_tool):
            return
        if reminder := policy.reminder(conversation.steps, settings):
            self._change(
                plan, replace(layout, reminders=(*layout.reminders, newest), reminder=layout.reminder or reminder)
            )

    def _cut_harder(self, plan: Plan) -> None:
        """Each try starts from the cut that was found, since the last try has left no step to drop."""
        refused = plan.layout
        while plan.context and plan.layout is refused and plan.pressure < LAST_RESORT:
            plan.pressure += 1
            self._decide(plan)

    def _drop_thinking(self, plan: Plan) -> None:
        """Some was made while the proxy was bypassed, or failing. Without a cut of ours, the error is the client's."""
        if plan.conversation and not plan.layout.changes_nothing:
            self._change(plan, replace(plan.layout, thinking_from=len(plan.conversation.steps)))
        elif plan.body and plan.has_fault:
            plan.rewritten = without_any_thinking(plan.body, plan.ask.dialect).to_bytes()

    def _try_unmarked(self, plan: Plan) -> None:
        """For this request only. `_recorded` keeps it so if the provider then answers."""
        plan.layout, plan.rewritten = replace(plan.layout, marks_cache=False), None
        self._write(plan)

    def _change(self, plan: Plan, layout: Layout) -> None:
        assert plan.conversation
        self._layouts(plan.conversation.steps[0].id).change(plan.conversation, layout)
        if (refused := plan.layout.cut) and refused not in (layout.cut, plan.found.cut):
            self._abandon(refused.id, "the provider refused the request that carried it")
        plan.layout, plan.rewritten = layout, None
        self._write(plan)

    def _abandon(self, cut_id: str, why: str) -> None:
        self._recorder.in_ledger(lambda workspace: lifecycle.abandon(workspace.ledger, cut_id, why))

    def _write(self, plan: Plan) -> None:
        if plan.body and plan.conversation and not plan.layout.changes_nothing and plan.rewritten is None:
            try:
                plan.rewritten = spliced(
                    plan.body, plan.conversation, plan.layout, mark_cache=plan.ask.takes_breakpoints
                ).to_bytes()
            except Exception:
                _log.exception(
                    "A stored cut does not fit. The request goes whole, without thinking that is bound to it."
                )
                plan.layout, plan.has_fault = UNTOUCHED, True
                if binds_thinking(plan.model):
                    plan.rewritten = without_any_thinking(plan.body, plan.ask.dialect).to_bytes()

    def _recorded(self, plan: Plan, exchange: Exchange) -> None:
        self._calls += 1
        session, cut = plan.session, plan.layout.cut
        if plan.refusal and (notice := note_refusal("proxy", plan.model, plan.refusal)):
            # The request was accepted without the cut, so the cut was the cause.
            _log.warning("%s", notice)
            if session:
                inbox.post(session.assistant, session.id, notice)
        if plan.conversation and plan.layout.marks_cache != plan.found.marks_cache:
            self._layouts(plan.conversation.steps[0].id).change(plan.conversation, plan.layout)
        if session and not plan.is_aside:
            self._models[session.id] = plan.model
            if self._keeps_warm and not plan.asked_lifetime:
                self._warmer.follow(plan, session, exchange.call)
            self._last_cuts.pop(session.id, None)
            if cut and plan.context:
                history = plan.context.history
                self._last_cuts[session.id] = session, cut, history.steps[history.positions[cut.first_kept_id]]
            self._recorder.in_ledger(partial(note_proxied, session=session, at=plan.ask.at))
        if session and cut and plan.context:
            self._recorder.in_ledger(partial(settle, context=plan.context, cut=cut, exchange=exchange))
            if cut != plan.found.cut:
                self._cuts += 1
                inbox.post(session.assistant, session.id, announcement(cut, plan.context.history))
                self._announce(f"{short_id(session.id)}: {cut.policy} cut {cut.sizes}: {cut.reason}")

    def _summarise_later(self, workspace: Workspace, plan: Plan, request: SummaryRequest) -> bool:
        if request.blocking or not (session := plan.session):
            return False

        def work() -> None:
            try:
                with open_workspace(**workspace.flags) as own:
                    write_summary(own, session, request, continued_summary(plan, own.config.summariser, request))
            except Exception:
                _log.exception("A summary could not be recorded.")
            finally:
                del self._summaries[request.id]

        thread = self._summaries[request.id] = threading.Thread(target=work, daemon=True)
        thread.start()
        return True


def _is_harder(cut: Cut, plan: Plan) -> bool:
    tried = plan.layout.cut
    return tried is None or tried == plan.found.cut or cut.tokens_after < tried.tokens_after
