"""Takes one policy through a recorded session. The agent is taken to act as it did, whatever it is shown."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from os.path import commonprefix
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.cutting.keep_warm import usage_of_one
from compact.cutting.pipeline import decide
from compact.cutting.summarisers import SummariserSettings, Written, summarise_request
from compact.history.context import Context
from compact.history.cuts import Cut, Summary, SummaryRequest
from compact.history.situation import Moment, Situation
from compact.history.steps import Compaction, History
from compact.history.tokens import estimated_tokens, text_tokens
from compact.history.usage import Usage
from compact.ledger.baseline import NATIVE_SUMMARY_TOKENS
from compact.ledger.billing import rebilled
from compact.ledger.prices import PriceList
from compact.policies.base import AnyPolicy, Settings
from compact.simulation.billing import Bill, Part, known_sum, native_compaction_usage, surviving_tokens
from compact.simulation.calls import RecordedCall, working_seconds

SimulatedRoute = Literal["live", "boundary", "proxy"]
SUMMARY_TOKENS_PER_SECOND = 50
"""Assumed, to place a background summary when no model is called."""

_REREAD_OUTPUT_TOKENS = 100
_AS_FULL_SHARE = 0.9


class Outcome(Struct, kw_only=True):
    """Of one policy on one session."""

    policy: str
    cost_usd: float | None = None
    parts_usd: dict[Part, float] = {}
    uncached_tokens: int = 0
    """Of all prompts. On a local server, what it has to evaluate."""
    cuts_started: int = 0
    cuts_consumed: int = 0
    native_compactions: int = 0
    summaries: int = 0
    blocking_summaries: int = 0
    blocking_seconds: float | None = 0
    """Spent waiting for our summaries. Unknown unless a model really wrote them."""
    summary_seconds: float = 0
    overlapped_seconds: float = 0
    """The part of those in which the agent went on working: no call waited, and it did not wait for the user."""
    misses: int = 0
    is_inferred: bool = False
    """The agent never used the policy's tools, so its part was inferred."""
    curve: list[int] = []
    """The size of each call's prompt."""
    cut_calls: list[int] = []
    """Index of the first call that carried each cut."""


class Setup(Struct, frozen=True):
    route: SimulatedRoute = "live"
    summariser: SummariserSettings = SummariserSettings()
    on_cut: Callable[[Cut, str], None] | None = None
    """Gets each cut, with the id of the first call that carries it."""
    with_clearing: bool = False
    """Adds the provider's clearing of old tool results, as a second baseline."""
    cache_lifetime: str = ""
    """A key of `caching.LIFETIMES`. Empty, it is as it was."""
    keep_warm_calls: int = 0
    """The most in one pause."""
    summary_tokens: int | None = None
    """The longest extract, in place of the limit that the policy gives a model."""


class Replay:
    def __init__(
        self,
        history: History,
        calls: Sequence[RecordedCall],
        chosen: tuple[AnyPolicy, Settings],
        prices: PriceList,
        setup: Setup,
    ) -> None:
        self._history, self._calls, self._prices, self._setup = history, calls, prices, setup
        self._policy, self._settings = chosen
        self._adapter = adapter_named(history.session.assistant)
        self._bill, self._outcome = Bill(prices), Outcome(policy=self._policy.name)
        self._cut: Cut | None = None
        self._natives: tuple[Compaction, ...] = ()
        self._first_whole = self._prompt_tokens = self._cached_tokens = self._free_from = 0
        self._blocks = ""
        self._reread: set[int] = set()
        self._summary: Summary | None = None
        self._summary_ready_at = 0.0

    def run(self, inherited: int = 0) -> Outcome:
        """The first `inherited` calls make the context that a fork starts with, and count for its origin."""
        for index, call in enumerate(self._calls):
            if index == inherited:
                self._bill, self._outcome = Bill(self._prices), Outcome(policy=self._policy.name)
            is_full = index > 0 and self._is_full(index)
            if index and (cut := self._decide(index, is_full)):
                self._apply(index, cut)
            elif is_full:
                self._compact_natively(index)
            else:
                self._prompt_tokens = self._prompt_tokens + call.growth_tokens if index else call.prompt_tokens
                self._cached_tokens -= call.unread_tokens
                self._clear(index)
            self._send(call)
            self._fetch_what_is_missing(call)
            for _ in range(call.keep_warm_calls):
                self._bill.charge_call(usage_of_one(self._prompt_tokens), call, "keep_warm")
        self._outcome.cost_usd, self._outcome.parts_usd = self._bill.cost_usd, self._bill.parts_usd
        self._outcome.uncached_tokens = self._bill.uncached_tokens
        return self._outcome

    def _clear(self, index: int) -> None:
        """What the provider does to the prompt of this call: by default, nothing."""

    def _is_full(self, index: int) -> bool:
        """Whether the assistant would compact by itself before this call."""
        outlook, real_tokens = self._calls[index].outlook, self._calls[index - 1].prompt_tokens
        if outlook.native:
            return self._prompt_tokens >= _AS_FULL_SHARE * real_tokens
        return self._prompt_tokens > max(outlook.budget.usable_tokens, real_tokens)

    def _decide(self, index: int, is_full: bool) -> Cut | None:
        call, is_live = self._calls[index], self._setup.route != "boundary"
        moment: Moment = "boundary" if not is_live else "resume" if call.outlook.opens_turn else "mid_turn"
        if self._history.session.parent_id and not is_live:
            return None
        if call.outlook.opens_turn:
            self._free_from = 0
        if index < self._free_from or not (is_live or (call.outlook.opens_turn and not call.outlook.cache.is_warm)):
            return None
        situation = self._situation(index, moment, forced=is_full and is_live)
        decision = decide(self._policy, self._settings, situation, partial(self._write_summary, index))
        return decision if isinstance(decision, Cut) else None

    def _situation(self, index: int, moment: Moment, *, forced: bool) -> Situation:
        outlook, now, steps = self._calls[index].outlook, self._calls[index].step.at, self._history.steps[:index]
        past = History(self._history.session, self._history.opening, steps, self._natives)
        tokens = self._prompt_tokens + estimated_tokens(steps[-1], outlook.chars_per_token)
        native_summary = "" if self._cut else self._blocks
        fixed_tokens = min(outlook.fixed_tokens, tokens)
        context = Context(
            past, tokens, fixed_tokens, self._first_whole, self._cut, native_summary, outlook.chars_per_token
        )
        summary = self._summary
        if summary and 0 < now < self._summary_ready_at:
            summary = Summary(summary.request)
        prices = self._prices.prices(outlook.model, outlook.provider, tokens, steps[-1].at)
        return Situation(context, outlook.budget, outlook.cache, prices, moment, forced, summary=summary)

    def _write_summary(self, index: int, request: SummaryRequest) -> Written | None:
        """A background summary is written at once too, and held back for as long as it would have taken."""
        call = self._calls[index]
        outcome, outlook, started = self._outcome, call.outlook, time.monotonic()
        limited = replace(request, max_tokens=self._setup.summary_tokens or request.max_tokens)
        written = summarise_request(limited, self._setup.summariser)
        seconds, is_by_model = time.monotonic() - started, self._setup.summariser.kind != "extractive"
        for attempt in written.attempts:
            self._bill.charge_summary(attempt.usage, attempt.model, attempt.provider, 0)
        if not is_by_model:
            wrote = text_tokens(written.text or "", outlook.chars_per_token)
            usage = replace(self._summary_input(call, request), output_tokens=wrote)
            self._bill.charge_summary(usage, outlook.model, outlook.provider, call.step.at)
            seconds = wrote / SUMMARY_TOKENS_PER_SECOND
        outcome.summaries += 1
        outcome.cuts_started += 1
        outcome.summary_seconds += seconds
        if not request.blocking and self._setup.route != "boundary":
            outcome.overlapped_seconds += working_seconds(self._calls[index:], seconds)
        if request.blocking and self._setup.route != "boundary":
            outcome.blocking_summaries += 1
            outcome.blocking_seconds = known_sum((outcome.blocking_seconds, seconds if is_by_model else None))
        self._summary = Summary(request, written.text, written.summariser) if written.text else None
        self._summary_ready_at = 0 if request.blocking else call.step.at + seconds
        return written if request.blocking or self._setup.route == "boundary" else None

    def _summary_input(self, call: RecordedCall, request: SummaryRequest) -> Usage:
        """A continuation reads the whole context. In the background it follows the call, which has cached all that."""
        route, ratio, real = self._setup.route, call.outlook.chars_per_token, call.step.usage
        can_fork = route == "live" and self._adapter.continues_for_summaries and (call.is_warm or not request.blocking)
        if not (real and request.follow_up and (route == "proxy" or can_fork)):
            return Usage(text_tokens(request.text, ratio))
        prompt, asking = self._prompt_tokens + call.growth_tokens, text_tokens(request.follow_up, ratio)
        read = self._cached_tokens if call.is_warm else min(real.cache_read_tokens, call.outlook.fixed_tokens)
        if not request.blocking and (real.cache_read_tokens or real.cache_write_tokens):
            read = prompt
        return rebilled(replace(real, input_tokens=asking), prompt + asking, read)

    def _apply(self, index: int, cut: Cut) -> None:
        call, outcome = self._calls[index], self._outcome
        first_kept = self._history.positions[cut.first_kept_id]
        block_tokens = [text_tokens(block, call.outlook.chars_per_token) for block in cut.blocks]
        unchanged = sum(block_tokens[: len(self._cut.blocks)]) if self._cut and not cut.opens_epoch else 0
        outcome.cuts_started += not (self._summary and self._summary.request.id == cut.id)
        outcome.cuts_consumed += 1
        outcome.cut_calls.append(len(outcome.curve))
        self._replace_prefix(index, first_kept, "\n".join(cut.blocks), sum(block_tokens), unchanged)
        self._cut = cut
        self._free_from = index + (self._adapter.min_calls_between_cuts if self._setup.route == "live" else 0)
        if self._setup.on_cut:
            self._setup.on_cut(cut, call.step.id)

    def _compact_natively(self, index: int) -> None:
        call = self._calls[index]
        native = call.outlook.native or Compaction(index, index - 1)
        if call.step.usage:
            self._bill.charge_call(native_compaction_usage(self._prompt_tokens), call, "native")
        self._outcome.native_compactions += 1
        self._replace_prefix(index, native.first_kept, native.summary, NATIVE_SUMMARY_TOKENS, 0)
        self._cut, self._natives = None, (native,)
        if call.outlook.native and call.step.usage:
            self._prompt_tokens, self._cached_tokens = call.prompt_tokens, call.step.usage.cache_read_tokens

    def _replace_prefix(self, index: int, first_kept: int, text: str, tokens: int, unchanged_tokens: int) -> None:
        call = self._calls[index]
        tail_tokens = sum(max(later.growth_tokens, 0) for later in self._calls[first_kept + 1 : index + 1])
        self._prompt_tokens = call.outlook.fixed_tokens + tokens + tail_tokens
        common_tokens = text_tokens(commonprefix([self._blocks, text]), call.outlook.chars_per_token)  # noqa: RUF071
        surviving = surviving_tokens(call, unchanged_tokens, common_tokens, has_breakpoint=self._setup.route == "proxy")
        self._cached_tokens = min(self._cached_tokens, surviving)
        self._first_whole, self._blocks, self._reread, self._summary = first_kept, text, set(), None

    def _send(self, call: RecordedCall) -> None:
        # A real prompt can shrink by more than the simulated one has to lose.
        self._prompt_tokens = max(self._prompt_tokens, min(call.outlook.fixed_tokens, call.prompt_tokens))
        self._outcome.curve.append(self._prompt_tokens)
        if real := call.step.usage:
            read = max(self._cached_tokens, min(real.cache_read_tokens, call.head_tokens))
            if not call.is_warm:
                is_real = self._prompt_tokens == real.prompt_tokens
                read = real.cache_read_tokens if is_real else min(real.cache_read_tokens, call.outlook.fixed_tokens)
            self._bill.charge_call(rebilled(real, self._prompt_tokens, read), call)
            self._bill.charge_beside(call)
            self._cached_tokens = self._prompt_tokens

    def _fetch_what_is_missing(self, call: RecordedCall) -> None:
        """A miss costs one more request, and the newest step that held what was missing stays until the next cut."""
        dropped = (need for need in call.needs if need.source < self._first_whole and need.source not in self._reread)
        source = max((need.source for need in dropped if not need.is_in(self._blocks)), default=None)
        if source is None:
            return
        self._outcome.misses += 1
        self._reread.add(source)
        self._prompt_tokens += max(self._calls[source + 1].growth_tokens, 0)
        if real := call.step.usage:
            read = self._cached_tokens if real.cache_read_tokens or real.cache_write_tokens else 0
            like = replace(real, output_tokens=_REREAD_OUTPUT_TOKENS)
            self._bill.charge_call(rebilled(like, self._prompt_tokens, read), call, "rereads")
            self._cached_tokens = self._prompt_tokens
