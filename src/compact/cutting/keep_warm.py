"""Small calls in a pause that read the cache, so that it lives on. The user turns them on, and each is charged."""

from compact.cutting.controls import load_controls, scopes_of
from compact.history.sessions import Call, Session
from compact.history.usage import Prices, Usage
from compact.ledger.cache import lifetime_seconds, was_warm
from compact.workspace import Workspace

PROMPT = "This message only keeps the prompt cache warm. Use no tool, do not think it over, and answer with: OK"
MARGIN_SECONDS = 30
"""Before the cache would expire."""

_ASKING = Usage(input_tokens=40, output_tokens=20)
_MOST_OF_A_REBUILD = 0.5
"""About every second pause of a few minutes ends soon. Spending more than this on one loses money."""


def usage_of_one(prompt_tokens: int) -> Usage:
    return Usage(_ASKING.input_tokens, _ASKING.output_tokens, prompt_tokens)


def calls_that_pay(prices: Prices | None, ttl_seconds: float, prompt_tokens: int, most: int) -> int:
    """In one pause. None where the price is unknown."""
    if prices is None or not (each_usd := prices.cost_usd(usage_of_one(prompt_tokens))):
        return 0
    rebuild_usd = prices.rebuild_usd(prompt_tokens, ttl_seconds)
    return max(min(most, int(_MOST_OF_A_REBUILD * rebuild_usd / each_usd)), 0)


def seconds_between(workspace: Workspace, session: Session, last: Call, made: int) -> float | None:
    """From one request to the next keep-warm call. None if none is due, when `made` were made since the `last` call."""
    settings, usage = workspace.config_for(session.cwd).keep_warm, last.usage
    if made >= settings.calls or session.parent_id or not (usage.cache_read_tokens or usage.cache_write_tokens):
        return None
    if workspace.ledger.limits.nearly_spent(session.assistant) or load_controls().pause_of(
        scopes_of(session.cwd, session.id)
    ):
        return None
    # Of this call alone: pauses that were kept warm would look like a longer lifetime.
    ttl_seconds = lifetime_seconds([last])
    prices = workspace.prices.prices(last.model, last.provider, usage.prompt_tokens)
    if made >= calls_that_pay(prices, ttl_seconds, usage.prompt_tokens, settings.calls):
        return None
    return settings.after_seconds or ttl_seconds - MARGIN_SECONDS


def charge(workspace: Workspace, session: Session, last: Call, usage: Usage) -> bool:
    """False if it missed the cache, which another would too."""
    workspace.ledger.sessions.add_summariser_call(session, last.model, last.provider, usage, keeps_warm=True)
    return was_warm(last.usage, usage)


def warmed_at(workspace: Workspace, session: Session) -> float:
    calls = workspace.ledger.sessions.summariser_calls(session)
    return max((call.at for call in calls if call.aside and call.usage.cache_read_tokens), default=0)
