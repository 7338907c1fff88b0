"""A recorded session, call by call, in the terms that a replay needs. It is the same for every policy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from msgspec import Struct
from msgspec.structs import replace

from compact.config import Config
from compact.history.sessions import Call, NativeCompaction
from compact.history.situation import Budget, Cache, moment_after
from compact.history.steps import Compaction, History, Step
from compact.history.tokens import calibrate, estimated_tokens, measured_tokens, text_tokens
from compact.history.usage import Usage
from compact.ledger.baseline import budget_of
from compact.ledger.cache import lifetime_seconds, was_warm
from compact.ledger.model_names import is_local
from compact.ledger.prices import PriceList
from compact.simulation.needs import Need, needs_of

_RECENT_STEPS = 200
_REMINDER_TOKENS = 3_000
"""What Claude Code says of its environment in the first message, measured on version 2.1.358."""


class Outlook(Struct, frozen=True):
    """What is known just before a call. A policy sees nothing else of it."""

    model: str
    provider: str
    budget: Budget
    cache: Cache
    chars_per_token: float
    fixed_tokens: int
    opens_turn: bool
    native: Compaction | None
    """The assistant really compacted here."""


class RecordedCall(Struct, frozen=True):
    step: Step
    outlook: Outlook
    prompt_tokens: int
    """As reported, or else estimated."""
    growth_tokens: int
    """Since the call before, had nothing been compacted in between."""
    is_warm: bool
    """Whether an unchanged prefix would have been in the cache."""
    unread_tokens: int
    """How much of a warm prefix was not read from the cache all the same."""
    head_tokens: int
    """The tools and the system prompt, which have a cache entry of their own."""
    needs: tuple[Need, ...]
    keep_warm_calls: int = 0
    """In the pause after it."""
    tier: str = ""
    beside: tuple[Call, ...] = ()
    """Other inferences that its request was billed for, such as an advisor's."""


def record_calls(history: History, config: Config, prices: PriceList, billed: Sequence[Call]) -> list[RecordedCall]:
    """`billed` are the session's calls in the ledger, which knows more of their price than a step does."""
    by_usage, beside = defaultdict[Usage, list[Call]](list), defaultdict[str, list[Call]](list)
    for each in billed:
        (beside[each.key.rpartition("#")[0]] if each.aside else by_usage[each.usage]).append(each)

    def as_billed(call: RecordedCall) -> RecordedCall:
        if not (alike := by_usage.get(call.step.usage or Usage())):
            return call
        own = min(alike, key=lambda each: abs(each.at - call.step.at))
        others = tuple(each for each in beside.get(own.key, ()) if each.usage.total_tokens)
        return replace(call, tier=own.terms.tier if own.terms else "", beside=others)

    calls = _calls(history, config, prices)
    return list(map(as_billed, calls) if any(each.terms or each.aside for each in billed) else calls)


def working_seconds(calls: Sequence[RecordedCall], within_seconds: float) -> float:
    """For how much of that time, from the first call on, the agent worked. Between turns it waits for the user."""
    end = calls[0].step.at + within_seconds
    pairs = takewhile(lambda pair: pair[0].step.at < end, pairwise(calls))
    return sum(max(min(b.step.at, end) - a.step.at, 0) for a, b in pairs if a.step.at and not b.outlook.opens_turn)


def _calls(history: History, config: Config, prices: PriceList) -> Iterator[RecordedCall]:
    steps, compactions = history.steps, {c.before_step: c for c in history.compactions}
    opening_tokens = sum(text_tokens(message.text) for message in history.opening)
    prompt = fixed = next((step.usage.prompt_tokens for step in steps[:1] if step.usage), opening_tokens)
    peak, seen_head, natives = 0, 0, list[NativeCompaction]()
    model, provider, previous_usage = "", "", Usage()
    for index, (step, needs) in enumerate(zip(steps, needs_of(history), strict=True)):
        recent, previous = steps[max(index - _RECENT_STEPS, 0) : index], steps[max(index - 1, 0)]
        ratio, compaction = calibrate(recent), compactions.get(index) if index else None
        native = compaction if compaction and not compaction.cut_id else None
        if native:
            natives.append(NativeCompaction("", history.session.id, native.at, prompt))
        stated, listed = config.window_tokens or history.session.window_tokens, prices.window_tokens(model, provider)
        budget = budget_of(stated, listed, peak, natives, config.output_reserve_tokens, is_local(model, provider))
        cache = Cache(
            lifetime_seconds(recent), max(step.at - max(previous.at, previous.warmed_at), 0) if previous.at else 0
        )
        if model and step.model and step.model != model:
            cache = Cache(cache.ttl_seconds, max(cache.idle_seconds, cache.ttl_seconds))
        opens_turn = moment_after([previous]) == "resume"
        outlook = Outlook(model, provider, budget, cache, ratio, fixed, opens_turn, native)

        usage, growth = step.usage, estimated_tokens(previous, ratio) if index else 0
        if usage and not compaction:
            growth = usage.prompt_tokens - prompt
        elif usage:
            growth = measured_tokens(previous, step) or growth
        prompt = usage.prompt_tokens if usage else prompt + growth
        if compaction and not usage:
            prompt = fixed + text_tokens(compaction.summary, ratio)
        if usage and not compaction:
            is_warm = bool(index) and was_warm(previous_usage, usage)
            unread = previous_usage.prompt_tokens - usage.cache_read_tokens
        else:
            is_warm, unread = cache.is_warm and step.model == model, 0
        if usage and (compaction or not is_warm) and usage.cache_read_tokens <= fixed:
            seen_head = max(seen_head, usage.cache_read_tokens)
        head = seen_head or max(fixed - opening_tokens - _REMINDER_TOKENS, 0)
        yield RecordedCall(step, outlook, prompt, growth, is_warm, unread, head, needs)

        model, provider = (step.model, step.provider) if step.model else (model, provider)
        if usage:
            fixed = min(fixed, prompt) if peak else prompt
            previous_usage, peak = usage, max(peak, prompt)
