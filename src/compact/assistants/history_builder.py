"""Builds a history from a conversation's messages, taken in order."""

from typing import Any

import msgspec
from msgspec.structs import replace

from compact.history.sessions import Session
from compact.history.steps import Compaction, History, Message, Step, ToolResult

_PROVIDERS = {
    "amazon-bedrock": "aws",
    "bedrock": "aws",
    "azure-openai-responses": "azure",
    "gemini": "google",
    "google-gemini-cli": "google",
    "google-vertex": "google",
    "openai-codex": "openai",
    "xai": "x-ai",
}


class HistoryBuilder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.compactions: list[Compaction] = []
        self._said: list[list[Message]] = [[]]
        self._ids: set[str] = set()
        self._callers: dict[str, int] = {}

    def say(self, *messages: Message) -> None:
        self._said[-1].extend(message for message in messages if message.text.strip() or message.images)

    def has(self, step_id: str) -> bool:
        return step_id in self._ids

    def add(self, step: Step) -> None:
        if step.id in self._ids:
            step = replace(step, id=f"{step.id}#{len(self.steps)}")
        self._ids.add(step.id)
        self._callers.update((call.id, len(self.steps)) for call in step.calls)
        self.steps.append(step)
        self._said.append([])

    def answer(self, call_id: str, result: ToolResult) -> None:
        """Gives a call its result. If later steps have begun, no cut may fall between."""
        if (index := self._callers.pop(call_id, None)) is None:
            return
        step = self.steps[index]
        calls = tuple(replace(call, result=result) if call.id == call_id else call for call in step.calls)
        self.steps[index:] = [replace(step, calls=calls), *(replace(s, joined=True) for s in self.steps[index + 1 :])]

    def history(self, session: Session) -> History:
        opening, *afters = map(tuple, self._said)
        steps = tuple(replace(step, after=after) for step, after in zip(self.steps, afters, strict=True))
        return History(session, opening, steps, tuple(self.compactions))


def tool_input(arguments: Any) -> dict[str, Any]:
    return arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}


def provider_named(name: str | None) -> str:
    """A client's name for a provider, as the price list has it."""
    return _PROVIDERS.get(name or "", name or "")


def json_in(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
