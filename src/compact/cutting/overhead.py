"""Steps that an agent takes only because of our cuts. Their whole cost counts against the saving."""

import re

from compact.history.steps import History, ToolCall
from compact.history.tokens import step_tokens
from compact.history.tools import command_of
from compact.policies import every_guidance

_RECALL_TOOL = re.compile(r"compact\w*_recall$")
_OUR_COMMAND = re.compile(r"\s*compact(-cli)? recall [^;&\n]*")


def errands_of(history: History) -> dict[float, int]:
    """The time of each, and the tokens that it added to the context."""
    steps = history.steps
    return {
        step.at: step_tokens(steps, index)
        for index, step in enumerate(steps)
        if step.at and step.calls and all(map(_is_ours, step.calls)) and not step.after
    }


def _is_ours(call: ToolCall) -> bool:
    is_a_policys = any(call.name.endswith(tool.name) for guidance in every_guidance() for tool in guidance.tools)
    return is_a_policys or bool(_RECALL_TOOL.search(call.name) or _OUR_COMMAND.fullmatch(command_of(call)))
