"""Forwards every request as it came, and works out what the policy's cuts would have saved."""

from collections.abc import Callable
from functools import lru_cache

from compact.assistants.proxied import Exchange
from compact.cutting.pipeline import decide
from compact.cutting.situations import situation_of
from compact.cutting.summarisers import summarise_request
from compact.history.cuts import Cut
from compact.history.situation import moment_after
from compact.history.usage import Usage
from compact.ledger.billing import rebilled
from compact.proxy.layouts import Layouts
from compact.proxy.planner import Planner
from compact.proxy.plans import Plan
from compact.proxy.recorder import Recorder
from compact.wire.conversations import Conversation
from compact.wording import counted, dollars, short_id

_OPEN_CONVERSATIONS = 1_024


class Observer(Planner):
    def __init__(self, recorder: Recorder, announce: Callable[[str], None]) -> None:
        super().__init__(recorder, announce)
        self._layouts = lru_cache(_OPEN_CONVERSATIONS)(lambda name: Layouts(None))
        self._calls = self._cuts = self._saved_tokens = 0
        self._saved_usd: float | None = 0

    def outcome(self) -> str:
        usd = self._saved_usd
        money = "an unknown sum" if usd is None else f"{dollars(usd)} at list prices"
        return (
            f"Observed {counted(self._calls, 'call')} and changed none. {counted(self._cuts, 'cut')} would have "
            f"saved about {self._saved_tokens:,} prompt tokens and, net of cache rewrites, {money} (a simulation)."
        )

    def _lay_out(self, plan: Plan, conversation: Conversation) -> None:
        if plan.is_aside or not conversation.is_understood:
            return
        layouts, workspace = self._layouts(conversation.steps[0].id), self._recorder.workspace()
        with layouts.lock:
            plan.found = plan.layout = layouts.current(conversation, plan.model)
            plan.context, context = self._context(plan, None), self._context(plan, plan.found.cut)
            config = workspace.config_for(context.history.session.cwd)
            situation = situation_of(workspace, config, context, moment_after(conversation.steps))
            decision = decide(*config.chosen(), situation, summarise_request)
            if isinstance(decision, Cut):
                plan.layout = plan.found.with_cut(decision, len(conversation.steps), plan.model)
                layouts.change(conversation, plan.layout)

    def _recorded(self, plan: Plan, exchange: Exchange) -> None:
        self._calls += 1
        context, cut, call = plan.context, plan.layout.cut, exchange.call
        if not (context and cut):
            return
        real = call.usage if exchange.is_measured else Usage(context.tokens)
        prompt = min(context.tokens_after(cut.blocks, context.history.positions[cut.first_kept_id]), real.prompt_tokens)
        is_new = cut != plan.found.cut
        removed = real.prompt_tokens - prompt
        read = min(real.cache_read_tokens, context.fixed_tokens) if is_new else max(real.cache_read_tokens - removed, 0)
        prices = self._recorder.workspace().prices
        real_prices, cut_prices = (prices.prices(call.model, "", size) for size in (real.prompt_tokens, prompt))
        self._saved_tokens += removed
        if real_prices and cut_prices and exchange.is_measured and self._saved_usd is not None:
            self._saved_usd += real_prices.cost_usd(real) - cut_prices.cost_usd(rebilled(real, prompt, read))
        else:
            self._saved_usd = None
        if is_new and (session := plan.session):
            reason = f"only observing; would cut: {cut.reason}"
            self._recorder.in_ledger(lambda workspace: workspace.ledger.sessions.note_decision(session, reason))
            self._cuts += 1
            self._announce(
                f"{short_id(call.session_id)}: {cut.policy} would cut {cut.sizes}: {cut.reason}\n{self.outcome()}"
            )
