"""What the assistant and its subagents said, and which of it the user's requests reply to."""

import re
from collections.abc import Iterator, Sequence

from compact.history.notices import reports_in, reports_in_json
from compact.history.refs import input_text
from compact.history.steps import History, ToolCall
from compact.history.tools import kind_of
from compact.policies.footing.jobs import job_id
from compact.policies.quotes import OPENING, Quote
from compact.policies.requests import Request

_REQUESTS_WITH_THEIR_QUESTION = 10
_OLDER_REPLY_CHARS = 200
_MOST_OLDER_REPLIES = 30
_CLOSING_CHARS = 300
_LONGEST_CLOSING_CHARS = 2_000
_ASKS = re.compile("[?？؟]")
_FOOTER = re.compile(r"\n(?:agentId: \S+ \(|<usage>|<task_metadata>)")
_AGENTS_OUTPUT = re.compile(r"<task_type>\w*agent</task_type>.*?<output>(.*)</output>", re.DOTALL)


def task_start(history: History, requests: Sequence[Request]) -> int:
    """The step with the last answer before the newest request.

    Only an answer that ended a turn counts, so a request that interrupts the work adds to the task in hand.
    """
    newest = requests[-1].position if requests else OPENING
    steps = history.steps
    return next((i for i in range(newest, OPENING, -1) if steps[i].text.strip() and not steps[i].calls), OPENING)


def main_answer(history: History, requests: Sequence[Request], start: int) -> int:
    """The longest answer since the request before. A notice, as of a job that ended, may draw short ones after it."""
    steps = history.steps
    asked = max((request.position for request in requests if request.position < start), default=OPENING)
    answers = (index for index in range(start, asked, -1) if not steps[index].calls)
    return max(answers, key=lambda index: len(steps[index].text), default=start)


def note(history: History, index: int) -> Quote:
    step = history.steps[index]
    return Quote(index, f"assistant, step {history.number_of(index)}", step.text, step.id)


def questions(history: History, index: int) -> Iterator[Quote]:
    """Those put through a tool. The user's answers name them by number."""
    step = history.steps[index]
    for call in (call for call in step.calls if kind_of(call) == "question"):
        label = f"The assistant asked, in step {history.number_of(index)}"
        yield Quote(index, label, "\n".join(_question_lines(call)), step.id, input_text(call))


def reports(history: History, index: int) -> Iterator[Quote]:
    step, label = history.steps[index], f"Another agent's report, step {history.number_of(index)}"
    for call in step.calls:
        if call.result and not call.result.is_error:
            yield from (
                Quote(index, label, text, step.id, call.result.text) for text in _reported(call, call.result.text)
            )
    for message in step.after:
        yield from (Quote(index, label, text, step.id, message.text) for text in reports_in(message))


def replied_to(history: History, requests: Sequence[Request], end: int) -> Iterator[Quote]:
    """For requests before step `end`, the end of what the assistant said before each, and the questions it put.

    The latest requests all get theirs. An older one does if it answers a tool's question, if it is short and follows
    a question, or if it is too short to mean anything alone.
    """
    older_replies = 0
    for number, request in reversed(list(enumerate(requests))):
        previous = requests[number - 1].position if number else OPENING
        if not previous < request.position < end:
            continue
        spoken = (index for index in range(request.position, previous, -1) if history.steps[index].text.strip())
        closings = [_closing(history, index) for index in list(spoken)[:1]]
        asked = list(questions(history, request.position))
        if len(requests) - number <= _REQUESTS_WITH_THEIR_QUESTION:
            yield from (*closings, *asked)
        elif older_replies < _MOST_OLDER_REPLIES:
            is_short = len(request.message.text) <= _OLDER_REPLY_CHARS
            quotes = [*(q for q in closings if request.is_nod or (is_short and _ASKS.search(q.text))), *asked]
            older_replies += bool(quotes)
            yield from quotes


def _closing(history: History, index: int) -> Quote:
    """The last line and, if a question is near the end, all from that on."""
    step = history.steps[index]
    lines = step.text.strip().split("\n")
    start = len(lines) - 1
    for earlier in reversed(range(start)):
        chars = sum(map(len, lines[earlier:]))
        if chars > _LONGEST_CLOSING_CHARS // 2:
            break
        is_in_paragraph = start == earlier + 1 and lines[earlier].strip() and chars <= _CLOSING_CHARS
        if is_in_paragraph or _ASKS.match(lines[earlier].rstrip("*_ ")[-1:]):
            start = earlier
    text = "\n".join(lines[start:])[-_LONGEST_CLOSING_CHARS:]
    label = f"assistant, {'' if text == step.text.strip() else 'end of '}step {history.number_of(index)}"
    return Quote(index, label, text, step.id, step.text)


def _question_lines(call: ToolCall) -> Iterator[str]:
    several = call.input.get("questions")
    for number, asked in enumerate(several if isinstance(several, list) else [call.input], 1):
        if isinstance(asked, dict):
            yield f"Question {number}: {asked.get('question', '')}"
            options = asked.get("options") or asked.get("choices")
            for option in options if isinstance(options, list) else ():
                parts = [option.get("label"), option.get("description")] if isinstance(option, dict) else [option]
                yield "- " + ": ".join(str(part) for part in parts if part)


def _reported(call: ToolCall, result: str) -> list[str]:
    kind = kind_of(call)
    if kind not in ("agent", "poll", "stop"):
        return []
    if result.startswith("{") and (found := reports_in_json(result)):
        return found
    if kind == "agent":
        return [] if job_id(call) else [_FOOTER.split(result)[0]]
    return _AGENTS_OUTPUT.findall(result)
