"""What is kept of a session's dialogue: who said what, what was run and with what outcome, and what was changed."""

import re
from collections import defaultdict
from collections.abc import Iterator

from compact.history.steps import Attached, CommandText, Message, ToolCall
from compact.history.tools import command_of, kind_of
from compact.wiki.conversations import USER, speech, turn_heading
from compact.wiki.extraction.commits import messages_of
from compact.wiki.extraction.dialogue import OPENING, Dialogue
from compact.wiki.extraction.runs import Run, error_line, outcome_line
from compact.wiki.markup import code, inline, shortened

_SAID_CHARS = 20_000
_UNTYPED_CHARS = 3_000
_COMMAND_CHARS = 240
_ERROR_CHARS = 300
_MAX_NAMES = 8
_DIRECTIVE = re.compile(r"(?m)^::[\w-]+\{.*\}$")
_REPORT = re.compile(r"(?s)<(result|teammate-message)\b[^>]*>(.+?)</\1>")
_SHARES_WORK = re.compile(
    r"\bgit (?:push|merge|rebase|revert|tag|reset|checkout -b|switch -c)\b|\bgh \w+ (?:create|merge)"
)


def conversation(dialogue: Dialogue) -> str:
    """Thinking, what tools only read, and what the harness adds are left out."""
    text, turn, is_answered = [], 0, True
    for index, at, block in _blocks(dialogue):
        is_request = block.startswith(f"**{USER}**")
        if not turn or (is_request and is_answered):
            turn += 1
            text.append(f"\n\n{turn_heading(turn, dialogue.date(index, at))}")
        is_answered = not is_request
        if block != text[-1].lstrip():
            text.append(("\n" if block.startswith("- ") and text[-1].lstrip().startswith("- ") else "\n\n") + block)
    return "".join(text).strip()


def _blocks(dialogue: Dialogue) -> Iterator[tuple[int, float, str]]:
    runs = {run.place: run for run in dialogue.runs}
    runs |= {run.place: run for run in dialogue.runs if not run.passed}
    changed: dict[int, list[str]] = defaultdict(list)
    for change in dialogue.changes:
        names = [*map(code, sorted(change.defined - change.undefined)[:_MAX_NAMES])]
        gone = [*map(code, sorted(change.undefined - change.defined)[:_MAX_NAMES])]
        what = f", adding {', '.join(names)}" * bool(names) + f", removing {', '.join(gone)}" * bool(gone)
        changed[change.place].append(f"- Changed {', '.join(map(code, change.paths))}{what}")
    summaries = {one.before_step: one for one in dialogue.history.compactions if one.summary and not one.cut_id}
    yield from _messages(dialogue, OPENING, dialogue.history.opening)
    place = 0
    for index, step in enumerate(dialogue.steps):
        if summary := summaries.get(index):
            yield index, 0, speech("Summary", _said(dialogue, summary.summary.rpartition("</analysis>")[2]))
        if step.text.strip():
            yield index, 0, speech("Agent", _said(dialogue, step.text), index + 1)
        for call in step.calls:
            yield from ((index, 0, block) for block in (*_call(dialogue, call, runs.get(place)), *changed[place]))
            place += 1
        yield from _messages(dialogue, index, step.after)


def _messages(dialogue: Dialogue, index: int, messages: tuple[Message, ...]) -> Iterator[tuple[int, float, str]]:
    for message in (message for message in messages if message.text.strip() and not isinstance(message, Attached)):
        if isinstance(message, CommandText):
            yield index, message.at, speech("Command", _said(dialogue, message.text, _UNTYPED_CHARS))
        elif message.origin == "user" and not dialogue.history.session.parent_id:
            yield index, message.at, speech(USER, _said(dialogue, message.text))
        elif reports := _REPORT.findall(message.text):
            yield from ((index, message.at, speech("Report", _said(dialogue, report))) for _, report in reports)
        elif message.origin != "harness":
            yield index, message.at, speech("Another agent", _said(dialogue, message.text, _UNTYPED_CHARS))


def _call(dialogue: Dialogue, call: ToolCall, run: Run | None) -> Iterator[str]:
    kind, result = kind_of(call), call.result.text if call.result else ""
    if isinstance(plan := call.input.get("plan"), str) and plan.strip():
        yield speech("Plan", _said(dialogue, plan))
    elif kind == "agent" and len(result) > 400 and "agentId" not in result[:200]:
        yield speech("Report", _said(dialogue, result))
    elif "questions" in call.input and result:
        yield speech("Answers", _said(dialogue, result, _UNTYPED_CHARS))
    elif not (command := command_of(call)):
        return
    elif messages := messages_of(call):
        yield from (speech(what, _said(dialogue, text, _UNTYPED_CHARS)) for what, text in messages)
    elif run or _SHARES_WORK.search(command) or (call.result and call.result.is_error):
        has_failed = not run.passed if run else bool(call.result and call.result.is_error)
        shown = error_line(result, dialogue.text) if has_failed else outcome_line(result, dialogue.text)
        shown = shown.replace("`", "'")
        outcome = "failed" if has_failed else "passed" if run else "ran"
        line = shortened(dialogue.text(command[:4_000]), _COMMAND_CHARS)
        yield f"- {code(line)} {outcome}" + (f": {inline(shortened(shown, _ERROR_CHARS))}" if shown else "")


def _said(dialogue: Dialogue, original: str, max_chars: int = _SAID_CHARS) -> str:
    # Codex ends an answer with directives to its own app.
    text = _DIRECTIVE.sub("", dialogue.text(original)) if "\n::" in original else dialogue.text(original)
    if len(text) <= max_chars:
        return text
    head, tail = text[: max_chars * 3 // 4], text[-max_chars // 4 :]
    return f"{head}\n\n… {len(original) - max_chars:,} characters left out …\n\n{tail}"
