"""What a policy is: a pure function from a situation and its settings to a decision."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.situation import Situation
from compact.history.steps import Step

Decision = Cut | NoCut | SummaryRequest
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Common to all policies. Each policy's subclass is its `[policies.NAME]` table in the config."""

    threshold_tokens: Positive | None = None
    """The context size from which the policy acts. Unset, the policy chooses."""


S = TypeVar("S", bound=Settings)


class Tool(Struct, frozen=True):
    """One that we offer the agent. Every call of the model pays for its description, so that is short."""

    name: str
    description: str
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    is_read_only: bool = True
    reply: str = ""
    """The whole answer, for a tool whose call in the transcript is all that matters."""

    @property
    def schema(self) -> dict[str, object]:
        names = (*self.required, *self.optional)
        properties = {name: {"type": "integer" if name == "page" else "string"} for name in names}
        return {"type": "object", "properties": properties} | ({"required": [*self.required]} if self.required else {})


@dataclass(frozen=True)
class Guidance(Generic[S]):
    """Of a policy that needs the agent's help: what the routes give the agent, and what its calls then tell."""

    tools: tuple[Tool, ...]
    closing_tool: str
    """A call to it makes a cut due, and starts the count towards the reminder anew."""
    instructions: str
    reminder: str
    reminder_calls: Callable[[S], int]
    is_reminder_due: Callable[[Sequence[Step], int], bool]
    lessons: Callable[[Sequence[Step]], list[tuple[int, dict[str, str]]]]
    """What the agent noted through the tools, by the index of the step. The wiki keeps it."""
    for_replay: Callable[[S], S]
    """The settings for simulating a session whose agent may not have had the tools."""


@dataclass(frozen=True)
class Policy(Generic[S]):
    name: str
    description: str
    settings_type: type[S]
    decide: Callable[[Situation, S], Decision]
    threshold: Callable[[Situation, S], int | None]
    """The size below which it will not cut unless forced, for the chart and for hooks that must not start Python."""
    guidance: Guidance[S] | None = None
    summarises: bool = False
    """It may ask for a summary."""
    learns: bool = False
    """It reads `Situation.rereads`."""
    strengths: Mapping[str, str] = field(default_factory=dict)
    """The values of its setting `strength`, if it has one, each with when it cuts."""

    def reminder(self, steps: Sequence[Step], settings: S) -> str:
        """What the agent is to be told after the newest step, if anything."""
        guidance = self.guidance
        return (
            guidance.reminder if guidance and guidance.is_reminder_due(steps, guidance.reminder_calls(settings)) else ""
        )


AnyPolicy = Policy[Any]
