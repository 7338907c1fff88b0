"""The user's words. They are rebuilt from the whole history at each cut, so they outlast any number of compactions.

They are rationed by size and age alone. What a request says plays no part, since no list of words can tell a rule.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from compact.history.cuts import USER_TAG
from compact.history.refs import text_stub
from compact.history.situation import Situation
from compact.history.steps import History, Message
from compact.policies.blocks import LAST_RESORT, Passage, dropped_steps, dropped_text, image_stubs, labelled
from compact.policies.prose import bulk_spans
from compact.policies.quotes import OPENING, Placed, ends, largest

REQUEST_BUDGET_TOKENS = 10_000
SHORT_CHARS = 500

_BUDGETS_FOR_SHORT_REQUESTS = 3
_MOST_OF_THE_WINDOW = 0.25
_TAG_CHARS = 2 * len(USER_TAG) + 9
_STUB_CHARS = 70
_FEWEST_CHARS = 150
"""Less of a request says too little to be worth its stub."""
_HALVING_REQUESTS = 10
"""A request that this many have followed is allowed half as much as the latest."""
_LAST_RESORT_TOKENS = 1_000
_NOD_BYTES = 30
"""In UTF-8, which evens out between scripts how much a character says."""


class Request(Struct, frozen=True):
    position: int
    """Index of the step that it follows."""
    step_id: str
    message: Message

    @property
    def is_nod(self) -> bool:
        """So short that it can only carry on from what the assistant said, as "ok do that" does."""
        return len(self.message.text.encode(errors="replace")) <= _NOD_BYTES


def later_requests(history: History) -> list[Request]:
    """All but the first, which no cut removes."""
    opening = [Request(OPENING, "", message) for message in history.after_first_request if message.origin != "harness"]
    return opening + [
        Request(index, step.id, message)
        for index, step in enumerate(history.steps)
        for message in step.after
        if message.origin != "harness"
    ]


def placed_requests(
    situation: Situation, end: int, *, first: int = 0, budget_tokens: int = REQUEST_BUDGET_TOKENS
) -> list[Placed]:
    """What the user wrote after each of `steps[first:end]` and, if `first` is 0, after the first request."""
    history = situation.context.history
    everything = later_requests(history)
    requests = [request for request in everything if first <= max(request.position, 0) < end]
    newest = [requests.pop()] if requests and requests[-1] is everything[-1] else []
    is_last_resort = situation.pressure >= LAST_RESORT
    most_tokens = _MOST_OF_THE_WINDOW * situation.budget.usable_tokens / _BUDGETS_FOR_SHORT_REQUESTS
    budget_tokens = min(budget_tokens, _LAST_RESORT_TOKENS if is_last_resort else round(most_tokens))

    texts = [_without_bulk(request) for request in requests]
    allowed = _allowances(texts, budget_tokens * situation.context.chars_per_token)
    placed = list(_stubs(history, [request for request, chars in zip(requests, allowed, strict=True) if chars < 0]))
    for request, text, chars in zip(requests, texts, allowed, strict=True):
        if chars >= 0:
            placed.append(_shown(history, request, _shortened(request, text, chars)))
    placed += [
        _shown(history, last, _without_bulk(last) if is_last_resort else last.message.text, is_newest=True)
        for last in newest
    ]
    return sorted(placed, key=lambda passage: passage[0])


def _allowances(texts: Sequence[str], budget_chars: float) -> list[int]:
    """How many characters of each stay, or -1. Long ones give way first, and the older the more."""
    ages = range(len(texts), 0, -1)
    allowed = [len(text) for text in texts]
    short = [index for index, text in enumerate(texts) if len(text) <= SHORT_CHARS]
    long = [index for index, text in enumerate(texts) if len(text) > SHORT_CHARS]
    spare_chars = _BUDGETS_FOR_SHORT_REQUESTS * budget_chars - sum(allowed[index] + _TAG_CHARS for index in short)

    def allowance(index: int, latest_chars: int) -> int:
        chars = latest_chars * _HALVING_REQUESTS // (_HALVING_REQUESTS + ages[index])
        return (
            len(texts[index]) if chars + _STUB_CHARS >= len(texts[index]) else chars if chars >= _FEWEST_CHARS else -1
        )

    def fits(latest_chars: int) -> bool:
        kept = (chars for index in long if (chars := allowance(index, latest_chars)) >= 0)
        return sum(chars + _TAG_CHARS + _STUB_CHARS for chars in kept) <= min(budget_chars, spare_chars)

    latest_chars = largest(fits, max(allowed, default=0) * (len(texts) + 1))
    for index in long:
        allowed[index] = allowance(index, latest_chars)
    last_said = {text: index for index, text in enumerate(texts)}
    # Words that were said again go first. After those, a shorter request lasts longer, since it frees little.
    for index in sorted(short, key=lambda i: (last_said[texts[i]] == i, -ages[i] * len(texts[i]) ** 2)):
        if spare_chars >= 0:
            break
        spare_chars, allowed[index] = spare_chars + allowed[index] + _TAG_CHARS, -1
    return allowed


def _without_bulk(request: Request) -> str:
    text = request.message.text
    spans = bulk_spans(text)
    ref = text_stub(request.step_id, text).ref if spans else ""
    for start, end in reversed(spans):
        text = f"{text[:start]}[pasted text dropped: {end - start:,} characters, ref {ref}]\n{text[end:]}"
    return text


def _shortened(request: Request, text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    head, foot = ends(text, max_chars)
    return f"{head}\n{dropped_text(request.step_id, request.message.text, 'middle of this request').text}\n{foot}"


def _shown(history: History, request: Request, text: str, *, is_newest: bool = False) -> Placed:
    message = request.message
    stubs = () if text == message.text else (text_stub(request.step_id, message.text),)
    if message.origin == "agent":
        label = f"Another agent wrote, after step {history.number_of(request.position)}"
        return request.position, Passage(labelled(label, text).text, stubs)
    images = image_stubs(request.step_id, message, are_kept=is_newest)
    shown = f"<{USER_TAG}>\n{text}\n</{USER_TAG}>\n{images.text}".rstrip("\n")
    return request.position, Passage(shown, (*stubs, *images.stubs))


def _stubs(history: History, dropped: list[Request]) -> Iterator[Placed]:
    """Those after a step share one stub, or the stubs alone would outgrow the budget."""
    yield from ((OPENING, dropped_text("", r.message.text, "request")) for r in dropped if r.position == OPENING)
    if positions := [request.position for request in dropped if request.position != OPENING]:
        what = f"hold {len(positions)} of the user's requests for which there is no room here"
        yield positions[0], dropped_steps(history, positions[0], positions[-1] + 1, what)
