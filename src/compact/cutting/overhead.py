"""Steps that an agent takes only because of our cuts. Their whole cost counts against the saving."""

from compact.history.steps import History, ToolCall
from compact.history.tokens import step_tokens
from compact.history.tools import is_recall
from compact.policies import every_guidance


def overhead_steps(history: History) -> dict[float, int]:
    """The time of each, and the tokens that it added to the context."""
    steps = history.steps
    return {
        step.at: step_tokens(steps, index)
        for index, step in enumerate(steps)
        if step.at and step.calls and all(map(_is_ours, step.calls)) and not step.after
    }


def _is_ours(call: ToolCall) -> bool:
    return is_recall(call) or any(call.name.endswith(tool.name) for each in every_guidance() for tool in each.tools)
