"""Where a tail of a given size starts, and where the steps start that no summary stands for."""

from compact.history.context import Context
from compact.history.situation import Situation
from compact.history.tokens import step_tokens


def tail_within(situation: Situation, tail_tokens: int) -> int | None:
    """The earliest legal start of a tail of at most this size, or else of the shortest tail there is."""
    context, steps = situation.context, situation.context.history.steps
    if situation.pressure:
        tail_tokens = 0
    elif situation.forced:
        tail_tokens = min(tail_tokens, context.tail_tokens(context.first_whole) // 2)
    start = None
    for index in range(len(steps) - 1, context.first_whole, -1):
        tail_tokens -= step_tokens(steps, index, context.chars_per_token)
        if tail_tokens < 0 and start is not None:
            break
        if context.is_legal(index):
            start = index
    return start


def after_native_summary(context: Context) -> int:
    """The first step that `blocks.native_summary` does not stand for. An encrypted summary stands for none."""
    if context.native_summary:
        return context.first_whole
    native = next((c for c in reversed(context.history.compactions) if not c.cut_id), None)
    return min(native.first_kept, context.first_whole) if native and native.summary else 0
