"""Steps in outline: each text is whole, clipped or a stub. Nothing is paraphrased."""

import json

from msgspec import Struct

from compact.history.notices import without_reminders
from compact.history.steps import Step, ToolCall
from compact.history.tools import command_of, kind_of, paths_of
from compact.policies.blocks import Passage, clipped, dropped_text, image_stubs, inline, joined, labelled

_BODY_KEYS = frozenset(
    ("content", "old_string", "new_string", "oldString", "newString", "oldText", "newText", "edits", "new_source")
)


class OutlineChars(Struct, frozen=True):
    """In characters."""

    thinking: int
    text: int | None
    signature: int
    result: int
    shows_confirmations: bool = True
    """The result of a change that succeeded, which says only that."""


def signature(call: ToolCall, max_chars: int) -> str:
    """The tool's name, then its path or command, then its other arguments. Never the body of a file."""
    subjects = [*paths_of(call), command_of(call)]
    is_change = kind_of(call) in ("edit", "write")
    others = [
        f"{key}={json.dumps(value[:max_chars] if isinstance(value, str) else value, ensure_ascii=False)}"
        for key, value in call.input.items()
        if value not in subjects
        and key not in _BODY_KEYS
        and value is not False
        and not (subjects[-1] and (key in ("command", "cmd", "input") or isinstance(value, int)))
        and not (is_change and isinstance(value, str | list | dict))
    ]
    return inline(" ".join(filter(None, [call.name, *subjects, *others])), max_chars)


def outline(step: Step, number: int, limits: OutlineChars) -> Passage:
    """All of a step but the requests that follow it."""
    parts = [
        labelled("thinking", clipped(step.thinking, limits.thinking) if limits.thinking else ""),
        labelled("assistant", step.text if limits.text is None else clipped(step.text, limits.text)),
    ]
    for call in step.calls:
        parts.append(Passage(f"call: {signature(call, limits.signature)}"))
        if limits.shows_confirmations or not _is_confirmed(call):
            parts.append(shown_result(step, call, limits.result))
    parts += [dropped_text(step.id, message.text, "notice") for message in step.after if message.origin == "harness"]
    return joined([Passage(f"step {number}"), *parts])


def shown_result(step: Step, call: ToolCall, max_chars: int) -> Passage:
    result = call.result
    if result is None:
        return Passage("[no result]")
    images = image_stubs(step.id, result)
    if len(result.text) > max_chars:
        return joined([dropped_text(step.id, result.text, is_error=result.is_error), images])
    shown = without_reminders(result.text) or "(empty)"
    return joined([labelled("error" if result.is_error else "result", shown), images])


def _is_confirmed(call: ToolCall) -> bool:
    return (
        call.result is not None and not call.result.is_error and kind_of(call) in ("edit", "write", "plan", "approval")
    )
