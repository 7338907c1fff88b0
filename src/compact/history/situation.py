"""All that a policy may know when it decides."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from compact.history.context import Context
from compact.history.cuts import Summary
from compact.history.steps import Step
from compact.history.usage import Prices

Moment = Literal["boundary", "resume", "turn_end", "mid_turn"]
"""At a boundary nobody is waiting, and the next call may be hours away. At `resume` and `mid_turn` one is due now."""


def moment_after(steps: Sequence[Step]) -> Moment:
    """For the call that follows these steps. A turn starts when the model has finished, or someone has spoken."""
    goes_on = steps and steps[-1].calls and all(message.origin == "harness" for message in steps[-1].after)
    return "mid_turn" if goes_on else "resume"


class Budget(Struct, frozen=True):
    window_tokens: int = 200_000
    output_reserve_tokens: int = 32_000

    @property
    def usable_tokens(self) -> int:
        """The reserve takes at most half of a small window."""
        return self.window_tokens - min(self.output_reserve_tokens, self.window_tokens // 2)


class Cache(Struct, frozen=True):
    ttl_seconds: float = 300
    idle_seconds: float = 0
    """Since the last call."""

    @property
    def is_warm(self) -> bool:
        return self.idle_seconds < self.ttl_seconds


class Pin(Struct, frozen=True):
    """Text that every cut keeps whole."""

    text: str
    path: str = ""
    """Of the file that it was read from. Empty for words."""
    by_agent: bool = False


class Rereads(Struct, frozen=True):
    """What the agent was seen to fetch again after an earlier cut, on average."""

    tokens: int = 0
    calls: float = 0
    where: str = ""
    """Where that was seen, in words."""
    call_ids: tuple[str, ...] = ()
    """The tool calls that did so in this session."""


class Situation(Struct, frozen=True):
    context: Context
    budget: Budget = Budget()
    cache: Cache = Cache()
    prices: Prices | None = None
    moment: Moment = "mid_turn"
    forced: bool = False
    """The user asked for a cut, or the window is full: thresholds and payback do not count."""
    pressure: int = 0
    """How many cuts in a row the provider has answered with a context overflow. Cut harder for each."""
    summary: Summary | None = None
    """The summary that this policy asked for earlier, unless it has gone stale."""
    rereads: Rereads = Rereads()
    pins: tuple[Pin, ...] = ()
    recall_tool: str = ""
    """The exact name of our recall tool, where the agent is known to have it."""
