"""The agent's side of `focus`: what it is told, and the spans that its calls mark."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from compact.history.steps import Step, ToolCall
from compact.history.tools import scripted_strings
from compact.policies.base import Tool

START, COMPLETE = "start_focus", "complete_focus"
LESSON_FIELDS = ("tried", "learned", "outcome")
REMINDER_CALLS = 15

TOOLS = (
    Tool(START, "Open a span of work before exploring or trying something.", ("goal",), reply="Span open."),
    Tool(
        COMPLETE,
        "Close the span. Its steps leave your context; only these notes stay.",
        LESSON_FIELDS,
        reply="Span closed.",
    ),
)
INSTRUCTIONS = (
    f"Keep your context small by working in spans. Before you explore or try something, call {START}(goal). "
    f"When it is settled, usually within 10 to 15 tool calls, call {COMPLETE}(tried, learned, outcome). "
    "The span's steps then leave your context and only those notes stay, "
    "so put in them every path, name and fact that you will need."
)
REMINDER = (
    f"You have made many tool calls without {COMPLETE}. If a span is open, complete it now with what you tried and "
    f"learned. Then call {START} for the next piece of work."
)

# Codex's code mode reaches every tool from a script.
_SCRIPTED_CALL = re.compile(rf"\btools\.\w*?({START}|{COMPLETE})\(")
_FEWEST_INFERRED_CALLS = 5


class Span(Struct, frozen=True):
    first: int
    end: int
    """`steps[first:end]` go. Equal to `first` if there is nothing to drop."""
    closed_at: int
    """Index of the step that closed it."""
    notes: dict[str, str] = {}
    """The agent's goal and lesson, by field. Empty if the span was inferred."""


def declared_spans(steps: Sequence[Step]) -> list[Span]:
    """The closed spans, in the order of their closing.

    A completion closes the innermost open span. One with no start, or with nothing to say, drops no step.
    """
    spans: list[Span] = []
    open_spans: list[tuple[int, str]] = []
    for index, step in enumerate(steps):
        for name, arguments in (found for call in step.calls for found in _focus_calls(call)):
            if name == START:
                open_spans.append((index, _text(arguments.get("goal"))))
                continue
            first, goal = open_spans.pop() if open_spans else (index, "")
            if lesson := {field: text for field in LESSON_FIELDS if (text := _text(arguments.get(field)))}:
                # The lesson cannot cover a result that arrives together with the completion.
                end = index if _does_work(step) else index + 1
                is_empty = not any(map(_does_work, steps[first:end]))
                spans.append(Span(first, first if is_empty else end, index, ({"goal": goal} if goal else {}) | lesson))
    return spans


def inferred_spans(steps: Sequence[Step], every_calls: int = REMINDER_CALLS) -> list[Span]:
    """Where an agent that obeyed each reminder, and tidied up after each longer turn, would have closed a span.

    Later steps never change an earlier span.
    """
    spans, first, calls = [], 0, 0
    for index, step in enumerate(steps):
        if calls >= every_calls or (not step.calls and calls >= _FEWEST_INFERRED_CALLS):
            spans.append(Span(first, index, index))
            first, calls = index, 0
        calls += len(step.calls)
    return spans


def reminder_due(steps: Sequence[Step], every_calls: int = REMINDER_CALLS) -> bool:
    """Whether the newest step brought the tool calls since the last completion to another multiple of the interval."""
    calls = []
    for step in reversed(steps):
        if any(name == COMPLETE for call in step.calls for name, _ in _focus_calls(call)):
            break
        calls.append(sum(not call.name.endswith(START) for call in step.calls))
    return sum(calls) // every_calls > sum(calls[1:]) // every_calls


def _focus_calls(call: ToolCall) -> Iterator[tuple[str, dict[str, Any]]]:
    if call.result and call.result.is_error:
        return
    if call.name.endswith((START, COMPLETE)):
        yield START if call.name.endswith(START) else COMPLETE, call.input
    elif call.name == "exec" and "_focus(" in (script := str(call.input.get("input", ""))):
        pieces = _SCRIPTED_CALL.split(script)
        for name, rest in zip(pieces[1::2], pieces[2::2], strict=True):
            yield name, {field: next(scripted_strings(rest, field), "") for field in ("goal", *LESSON_FIELDS)}


def _does_work(step: Step) -> bool:
    return any(
        not (found := list(_focus_calls(call))) or str(call.input.get("input", "")).count("tools.") > len(found)
        for call in step.calls
    )


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(str, value)).strip()
    return "" if value is None else str(value).strip()
