"""What a policy is: a pure function from a situation and its settings to a decision."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.situation import Situation

Decision = Cut | NoCut | SummaryRequest
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Common to all policies. Each policy's subclass is its `[policies.NAME]` table in the config."""

    threshold_tokens: Positive | None = None
    """The context size from which the policy acts. Unset, the policy chooses."""


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Policy(Generic[S]):
    name: str
    description: str
    settings_type: type[S]
    decide: Callable[[Situation, S], Decision]
    threshold: Callable[[Situation, S], int | None]
    """The size below which it will not cut unless forced, for the chart and for hooks that must not start Python."""


AnyPolicy = Policy[Any]
