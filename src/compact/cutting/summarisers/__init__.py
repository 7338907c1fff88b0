"""Turns text into a summary, by a model that the user chose or by extraction."""

import time
from collections.abc import Callable
from importlib import import_module

from compact.config import SummariserSettings
from compact.cutting.summarisers.answers import Attempt, TryResult, Written
from compact.history.cuts import SummaryRequest

__all__ = ["Attempt", "SummariserSettings", "Written", "summarise", "summarise_request"]

SUMMARISERS = {
    "extractive": "extractive:ask",
    "anthropic": "endpoints:ask_anthropic",
    "openai": "endpoints:ask_openai",
    "claude": "headless:ask_claude",
    "codex": "headless:ask_codex",
}
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 20
_EXTRACTIVE = SummariserSettings()


def summarise_request(request: SummaryRequest, settings: SummariserSettings = _EXTRACTIVE) -> Written:
    return summarise(settings, request.instructions, request.text, request.max_tokens)


def summarise(settings: SummariserSettings, instructions: str, text: str, max_tokens: int) -> Written:
    """Blocks until there is a summary or the tries are used up. A provider's fault is returned, never raised."""
    module, _, function = SUMMARISERS[settings.kind].partition(":")
    ask: Callable[..., TryResult] = getattr(import_module(f"{__name__}.{module}"), function)
    instructions, text = _encodable(instructions), _encodable(text)
    name = settings.kind if settings.kind == "extractive" else settings.model or settings.kind
    attempts: tuple[Attempt, ...] = ()
    for retry in range(settings.retries + 1):
        answer = ask(settings, instructions, text, max_tokens)
        attempts += answer.attempts
        if answer.text.strip() and not answer.error:
            return Written(_encodable(answer.text.strip()), attempts[-1].model if attempts else name, attempts=attempts)
        if retry == settings.retries or (answer.error and not answer.worth_retrying):
            break
        pause = _FIRST_PAUSE_SECONDS * 2**retry if answer.retry_after_seconds is None else answer.retry_after_seconds
        time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
    return Written(None, name, answer.error or "the summary was empty", attempts)


def _encodable(text: str) -> str:
    """Half an emoji can be neither sent nor stored."""
    return text.encode(errors="replace").decode()
