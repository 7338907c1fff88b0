"""What the current task rests on. It comes first in a block, word for word, and is shortened only at a full window.

Pins are part of it too. `blocks.build_cut` adds those, so that they outlast a cut under every policy.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from compact.history.cuts import BLOCK_OPENING, EARLIER_HEADING, TASK_HEADING, without_requests
from compact.history.notices import is_attached, is_brief
from compact.history.situation import Situation
from compact.history.steps import History
from compact.policies.blocks import Passage, joined
from compact.policies.footing import dialogue
from compact.policies.footing.actions import actions
from compact.policies.footing.plans import plans, task_list
from compact.policies.quotes import OPENING, Placed, Quote, largest
from compact.policies.records import in_order, opening_notices
from compact.policies.requests import Request, later_requests, placed_requests
from compact.policies.skills import skills

NEARLY_FULL_SHARE = 0.8

_SHARE_OF_A_FULL_WINDOW = 0.5
_DIGESTED_REPORTS_CHARS = 12_000
_SHORTENED_REPORT_CHARS = 600
_REQUESTS_ON_AN_INHERITED_TASK = 3
_TASK = re.compile(rf"^{TASK_HEADING}[^\n]*\n(.*?)^(?:{EARLIER_HEADING}$|\[steps? \d)", re.DOTALL | re.MULTILINE)
_LABEL_CHARS = 30
_FEWEST_CHARS = 200


class Footing(Struct, frozen=True):
    task: Passage
    """To put first."""
    start: int
    """The step with the answer that the newest request replies to. What the assistant said since is in `task`."""
    requests: list[Placed]
    """The user's words from before `start`."""
    replied_to: list[Quote]
    """What those reply to."""
    told: frozenset[int]
    """The steps whose text it holds whole."""

    def earlier(self, *shown: Placed) -> Passage:
        """The conversation before the task, with these passages in their places."""
        asked = [(quote.position, quote.shown()) for quote in self.replied_to]
        conversation = in_order([*shown, *asked, *self.requests])
        return joined([Passage(EARLIER_HEADING), conversation], "\n\n") if conversation.text else conversation


def footing(situation: Situation, first: int, end: int, request_tokens: int) -> Footing:
    """For a block that stands for `steps[first:end]` and, if `first` is 0, for the rest of the opening."""
    history = situation.context.history
    requests = later_requests(history)
    start = dialogue.task_start(history, requests)
    words = placed_requests(situation, end, first=first, budget_tokens=request_tokens)

    def is_dropped(quote: Quote) -> bool:
        return first <= max(quote.position, 0) < end

    indexes = range(max(start, first), end)
    standing = list(
        filter(
            is_dropped,
            (*_briefs(history), *_inherited(history, requests), *skills(history, requests), *plans(history, start)),
        )
    )
    asked = [quote for index in indexes for quote in dialogue.questions(history, index)]
    attached = list(filter(is_dropped, _attachments(history, requests, start)))
    # A client may deliver one report twice: as a tool's result and as a notice.
    reports = {quote.text.strip(): quote for index in indexes for quote in dialogue.reports(history, index)}
    answered, planned = {dialogue.main_answer(history, requests, start), start}, {quote.text for quote in standing}
    told = sorted(index for index in {*answered, *indexes} if first <= index < end)
    said = [dialogue.note(history, index) for index in told if _has_note(history, index)]
    said = [quote for quote in said if quote.text not in planned]
    answer, notes = [q for q in said if q.position in answered], [q for q in said if q.position not in answered]

    firm = [*standing, *answer, *asked, *attached]
    since, max_chars = _fitted(
        situation, firm, sorted([*notes, *_digested(history, reports.values())], key=lambda q: q.position)
    )

    def placed(quotes: Iterable[Quote]) -> list[Placed]:
        return [(quote.position, quote.shown(max_chars)) for quote in quotes]

    own_words = [passage for passage in words if passage[0] >= start]
    conversation = in_order([*placed([*answer, *since, *asked]), *own_words, *placed([*standing, *attached])])
    done = actions(history, first, end, len(history.steps) if max_chars else start)
    task = joined([conversation, task_list(history.steps, end), done], "\n\n")
    heading = Passage(f"{TASK_HEADING}, as of step {history.number_of(end - 1)}" if task.text else "")
    notices = opening_notices(history, standing + attached) if first == 0 else []
    replied_to = [] if max_chars else list(filter(is_dropped, dialogue.replied_to(history, requests, start)))
    earlier_words = [*notices, *(passage for passage in words if passage[0] < start)]
    whole = (quote.position for quote in replied_to if quote.text == history.steps[quote.position].text)
    return Footing(joined([heading, task], "\n\n"), start, earlier_words, replied_to, frozenset({*told, *whole}))


def room_chars(situation: Situation) -> int | None:
    """How much a block may hold if the window is full. None if it is not: a cut that gains too little is not made."""
    context, usable = situation.context, situation.budget.usable_tokens
    if not situation.pressure and context.tokens < NEARLY_FULL_SHARE * usable:
        return None
    # After an overflow, the real window is known to be smaller than the context.
    tokens = max(min(usable, context.tokens) - context.fixed_tokens, 0) * _SHARE_OF_A_FULL_WINDOW
    return round(tokens * context.chars_per_token) >> 2 * max(situation.pressure - 1, 0)


def _fitted(situation: Situation, firm: Sequence[Quote], since: Sequence[Quote]) -> tuple[Sequence[Quote], int | None]:
    """The notes and reports that stay, and the most to show of any text. The oldest notes go first."""

    def chars(quotes: Iterable[Quote], max_chars: int) -> int:
        return sum(min(len(quote.text), quote.max_chars, max_chars) + _LABEL_CHARS for quote in quotes)

    room = room_chars(situation)
    if room is None or chars([*firm, *since], room + 1) <= room:
        return since, None
    notes_room = max(room - chars(firm, room), room // 4)
    count = largest(lambda count: chars(since[len(since) - count :], notes_room // 2) <= notes_room, len(since))
    since = since[len(since) - count :]
    return since, max(largest(lambda max_chars: chars([*firm, *since], max_chars) <= room, room), _FEWEST_CHARS)


def _has_note(history: History, index: int) -> bool:
    """A client may record the call that wrote its summary as a step. The summary is shown by itself."""
    text = history.steps[index].text.strip()
    summaries = (each.summary for each in history.compactions if each.before_step == index + 1 and not each.cut_id)
    return bool(text) and not any(summary.rstrip().endswith(text) for summary in summaries)


def _digested(history: History, reports: Iterable[Quote]) -> Iterator[Quote]:
    """A report stays whole until the agent has summed up after it. From then on the newest do, within a budget."""
    steps, room = history.steps, _DIGESTED_REPORTS_CHARS
    summed_up = next((i for i in reversed(range(len(steps))) if steps[i].text and not steps[i].calls), OPENING)
    for report in list(reports)[::-1]:
        if report.position >= summed_up:
            yield report
        else:
            yield replace(report, max_chars=max(room, _SHORTENED_REPORT_CHARS))
            room -= len(report.text)


def _briefs(history: History) -> Iterator[Quote]:
    """Most clients send it before the first request, or again after a cut. pi sends it once, after that request."""
    for message in filter(is_brief, history.after_first_request):
        yield Quote(OPENING, "The wiki's brief", message.text)


def _inherited(history: History, requests: Sequence[Request]) -> Iterator[Quote]:
    """A fork of a session that we cut has the footing of its first steps only in that cut's block."""
    if sum(request.position != OPENING for request in requests) >= _REQUESTS_ON_AN_INHERITED_TASK:
        return
    for message in history.after_first_request:
        if (
            message.origin == "harness"
            and message.text.startswith(BLOCK_OPENING)
            and (task := _TASK.search(message.text))
        ):
            # The user's words in it are kept as requests already.
            yield Quote(
                OPENING, "The task as an earlier cut recorded it", without_requests(task[1]), source=message.text
            )


def _attachments(history: History, requests: Sequence[Request], start: int) -> Iterator[Quote]:
    label = "Sent along with the request, by the user's client"
    places = {request.position: request.step_id for request in requests if request.position >= start}
    for position, step_id in ({OPENING: ""} | places if start == OPENING else places).items():
        messages = history.after_first_request if position == OPENING else history.steps[position].after
        yield from (Quote(position, label, message.text, step_id) for message in messages if is_attached(message))
