"""A baseline that needs no tool: Anthropic's context editing clears old tool results on the server."""

from compact.history.steps import Step
from compact.history.tools import arguments_text
from compact.simulation.billing import surviving_tokens
from compact.simulation.replay import Replay

NAME = "clearing"
TRIGGER_TOKENS, KEPT_CALLS = 100_000, 3
"""The defaults of `clear_tool_uses_20250919`."""
CLEARED_AT_LEAST_TOKENS = 20_000
"""It has no default. Without one, a context that stays near the trigger would lose its cache at every call."""
DESCRIPTION = (
    f"The row `{NAME}` is Anthropic's own clearing of old tool results: from {TRIGGER_TOKENS:,} tokens, all but the "
    f"last {KEPT_CALLS}, if that frees {CLEARED_AT_LEAST_TOKENS:,}. What it clears cannot be recalled."
)
_PLACEHOLDER_TOKENS = 10


class Clearing(Replay):
    """Its policy never cuts. What the assistant said and asked for stays, and so does its thinking."""

    def _clear(self, index: int) -> None:
        if self._prompt_tokens < TRIGGER_TOKENS:
            return
        steps, first_kept, kept_calls = self._history.steps, index, 0
        while first_kept > self._first_whole and kept_calls < KEPT_CALLS:
            first_kept -= 1
            kept_calls += len(steps[first_kept].calls)
        cleared = range(self._first_whole, first_kept)
        tokens = sum(map(self._result_tokens, (*cleared, *self._reread)))
        if tokens < CLEARED_AT_LEAST_TOKENS:
            return
        self._prompt_tokens -= tokens
        self._cached_tokens = min(self._cached_tokens, surviving_tokens(self._calls[index], 0, 0, has_breakpoint=False))
        self._blocks = "\n".join([self._blocks, *(_without_results(steps[at]) for at in cleared)])
        self._first_whole, self._reread = first_kept, set()
        self._outcome.cuts_started += 1
        self._outcome.cuts_consumed += 1

    def _result_tokens(self, index: int) -> int:
        """What the prompt grew by, less the model's own output, as far as the results account for it."""
        step, grown = self._history.steps[index], self._calls[index + 1].growth_tokens
        results = sum(len(call.result.text) for call in step.calls if call.result)
        share = results / (results + sum(len(message.text) for message in step.after) or 1)
        tokens = round(share * (grown - (step.usage.output_tokens if step.usage else 0)))
        return max(tokens - _PLACEHOLDER_TOKENS * len(step.calls), 0)


def _without_results(step: Step) -> str:
    return "\n".join([step.thinking, step.text, *map(arguments_text, step.calls), *(said.text for said in step.after)])
