"""Token estimates. Reported usage is used wherever it exists; only what no call has measured is estimated."""

from collections.abc import Sequence
from itertools import pairwise

from compact.history.steps import Step

CHARS_PER_TOKEN = 3.2
"""The mean over large tool results in a recorded Opus 4.5 session."""

IMAGE_TOKENS = 1_500
_MAX_CHARS_PER_TOKEN = 6
_CALIBRATION_STEPS = 60
_CALIBRATION_CHARS = 10_000


def text_tokens(text: str, chars_per_token: float = CHARS_PER_TOKEN) -> int:
    return round(len(text) / chars_per_token)


def estimated_tokens(step: Step, chars_per_token: float = CHARS_PER_TOKEN) -> int:
    return round(step.chars / chars_per_token) + IMAGE_TOKENS * _images(step)


def measured_tokens(step: Step, following: Step) -> int | None:
    """How much the prompt grew by this step, if both calls reported it and nothing was cut between them."""
    if not (step.usage and following.usage):
        return None
    growth = following.usage.prompt_tokens - step.usage.prompt_tokens
    return growth if growth > 0 else None


def step_tokens(steps: Sequence[Step], index: int, chars_per_token: float = CHARS_PER_TOKEN) -> int:
    measured = measured_tokens(steps[index], steps[index + 1]) if index + 1 < len(steps) else None
    return measured or estimated_tokens(steps[index], chars_per_token)


def calibrate(steps: Sequence[Step]) -> float:
    """This session's characters per token, from recent large steps, which hidden text distorts least."""
    chars = tokens = 0
    for index in range(max(len(steps) - _CALIBRATION_STEPS, 1), len(steps)):
        step = steps[index - 1]
        growth = measured_tokens(step, steps[index])
        if growth and step.chars >= 2_000 and not _images(step) and 1 <= step.chars / growth <= _MAX_CHARS_PER_TOKEN:
            chars, tokens = chars + step.chars, tokens + growth
    return chars / tokens if chars >= _CALIBRATION_CHARS else CHARS_PER_TOKEN


def usage_misses_text(steps: Sequence[Step]) -> bool:
    """Whether the reported prompts grew far too little to hold these steps, as when a server truncates or guesses."""
    pairs = [(step, following) for step, following in pairwise(steps) if step.usage and following.usage]
    chars, growth = sum(step.chars for step, _ in pairs), sum(measured_tokens(*pair) or 0 for pair in pairs)
    return chars > _MAX_CHARS_PER_TOKEN * growth


def _images(step: Step) -> int:
    return sum(call.result.images for call in step.calls if call.result) + sum(m.images for m in step.after)
