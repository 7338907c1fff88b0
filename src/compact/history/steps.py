"""A session as policies and the wiki see it, whichever assistant wrote it."""

import re
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from compact.history.sessions import Session
from compact.history.usage import Seconds, Usage

Origin = Literal["user", "agent", "harness"]
"""Who wrote text that travels in the user's role: a person, a parent agent, or the assistant's own program."""

_STUB_OF_STEPS = re.compile(r"^\[steps? (?:\d+–)?(\d{1,9}) [^\n]* ref [0-9a-f]{10}\]$", re.MULTILINE)


class Message(Struct, frozen=True):
    origin: Origin
    text: str
    images: int = 0
    at: float = 0
    pictures: tuple[str, ...] = ()
    """A URL for each of its images, or an empty string where the transcript has none."""


class CommandText(Message, frozen=True):
    """What the slash command just before it stands for. It is the task, though a file holds it and nobody typed it."""


class Attached(Message, frozen=True):
    """A file, a folder or a selection that the user mentioned, as the client sent it along with a request."""


class ToolResult(Struct, frozen=True):
    text: str
    """As the model saw it."""
    is_error: bool = False
    images: int = 0
    spill_path: str = ""
    """The file with the whole output, where `text` is only a preview."""
    pictures: tuple[str, ...] = ()


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    input: dict[str, Any]
    """Free-form input, such as a patch or a script, is under the key "input"."""
    result: ToolResult | None = None


class Step(Struct, frozen=True, dict=True):
    """One model call with its tool results, and any user text up to the next call."""

    id: str
    """The provider's id of the call where the transcript has one. Unique in its session, and stable."""
    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    after: tuple[Message, ...] = ()
    at: float = 0
    model: str = ""
    provider: str = ""
    usage: Usage | None = None
    joined: bool = False
    """It cannot be parted from the step before, for example because a result of that step arrived inside it."""
    warmed_at: float = 0
    """When the client last sent this call's request again, only to keep it in the cache."""
    seconds: Seconds | None = None

    @cached_property
    def chars(self) -> int:
        """Of everything in it that later calls read again."""
        results = sum(len(call.result.text) for call in self.calls if call.result)
        inputs = sum(len(call.name) + len(str(call.input)) for call in self.calls)
        return len(self.text) + len(self.thinking) + inputs + results + sum(len(m.text) for m in self.after)


class Compaction(Struct, frozen=True):
    """A place where the transcript shows that the context was replaced, by the assistant or by us."""

    before_step: int
    """Index of the first step made on the new context; the number of steps if there is none yet."""
    first_kept: int
    """Index of the first step that stayed whole."""
    summary: str = ""
    """The text that stands for the earlier steps. Empty if the provider encrypted it."""
    cut_id: str = ""
    """Empty for the assistant's own."""
    at: float = 0


class History(Struct, frozen=True, dict=True):
    """Every step of a session, each once and as first written, including those that a compaction has dropped."""

    session: Session
    opening: tuple[Message, ...] = ()
    """What came before the first call. The first request is in here."""
    steps: tuple[Step, ...] = ()
    compactions: tuple[Compaction, ...] = ()
    """Oldest first. The last is in force; one that was undone is not listed."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {step.id: index for index, step in enumerate(self.steps)}

    @property
    def model(self) -> str:
        """Of the newest call that names one."""
        return next((step.model for step in reversed(self.steps) if step.model), "")

    @property
    def first_request(self) -> Message | None:
        return next((message for message in self.opening if message.origin != "harness"), None)

    @property
    def after_first_request(self) -> tuple[Message, ...]:
        """The part of the opening that a cut drops."""
        request = self.first_request
        return self.opening[self.opening.index(request) + 1 :] if request else ()

    def number_of(self, index: int) -> int:
        """What blocks and `recall` call this step."""
        return self._steps_before + index + 1

    @cached_property
    def _steps_before(self) -> int:
        """A fork, or a proxy, may find a record of ours in the opening. Our numbers then go on where its own end."""
        return max((int(last) for message in self.opening for last in _STUB_OF_STEPS.findall(message.text)), default=0)
