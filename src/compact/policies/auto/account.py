"""The agent's own account of the work before the task in hand: the paragraphs that tell most, word for word."""

import heapq
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from compact.history.steps import History
from compact.policies.blocks import labelled
from compact.policies.footing import Footing, dialogue
from compact.policies.quotes import Placed, Quote

_ANSWER, _NOTE, _REPORT = 1.0, 0.6, 0.3
"""An answer sums up a turn, a note is a thought in passing, and the agent has already picked over a report."""
_DIAGNOSIS = 1.5
"""A note right after a failure mostly says why, and the files and commits do not."""
_HALF_LIFE_STEPS = 100
_RECENT_ANSWERS = 2
_MIN_WORTH = 0.03
_PARAGRAPH_CHARS = 700
_OVERHEAD_CHARS = 60
"""Counted against each paragraph. It pays for the label, and keeps out remarks such as "Now the tests"."""
_PARAGRAPH = re.compile(r"(?:```(?s:.*?)```|[^\n]|\n(?!\s*\n))+")
_WORD = re.compile(r"[\u3040-\u9fff]{2}|\w{3,}")


class _Paragraph(Struct, frozen=True, order=True):
    quote: int
    number: int
    text: str


def account(history: History, steps: range, footing: Footing, shown: str, budget_chars: float) -> list[Placed]:
    """Of these steps. Each paragraph is chosen for the words that it adds to `shown` and to those before it."""
    quotes, weights = list[Quote](), list[float]()
    closings = {quote.position: quote.text for quote in footing.replied_to[::-1]}
    for quote, weight in _sources(history, steps.start, steps.stop):
        quotes.append(replace(quote, text=quote.text.rstrip().removesuffix(closings.get(quote.position, ""))))
        weights.append(weight * _HALF_LIFE_STEPS / (_HALF_LIFE_STEPS + steps.stop - quote.position))
    known, chosen = set(_WORD.findall(shown.lower())), list[_Paragraph]()

    def worth(paragraph: _Paragraph) -> float:
        new_chars = sum(map(len, _words(paragraph.text) - known))
        return weights[paragraph.quote] * new_chars / (len(paragraph.text) + _OVERHEAD_CHARS)

    paragraphs = (
        _Paragraph(index, number, text)
        for index, quote in enumerate(quotes)
        for number, text in enumerate(_paragraphs(quote.text))
    )
    heap = sorted((-worth(paragraph), paragraph) for paragraph in paragraphs)
    while heap and budget_chars > 0:
        _, paragraph = heapq.heappop(heap)
        # A worth only falls, so it needs working out again only for the paragraph on top.
        if heap and -(now := worth(paragraph)) > heap[0][0]:
            heapq.heappush(heap, (-now, paragraph))
        elif len(paragraph.text) <= budget_chars and worth(paragraph) >= _MIN_WORTH:
            chosen.append(paragraph)
            known |= _words(paragraph.text)
            budget_chars -= len(paragraph.text) + _OVERHEAD_CHARS / 4
    return [_joined(quotes[index], list(group)) for index, group in groupby(sorted(chosen), key=lambda p: p.quote)]


def _sources(history: History, first: int, end: int) -> Iterator[tuple[Quote, float]]:
    steps = history.steps
    answered = [
        i for i in range(first, end) if not steps[i].calls and any(m.origin != "harness" for m in steps[i].after)
    ]
    for index in range(first, end):
        # The requests before the newest may still be worked on, and may point into these.
        weight = 4 * _ANSWER if index in answered[-_RECENT_ANSWERS:] else _NOTE if steps[index].calls else _ANSWER
        follows_failure = index > 0 and any(call.result and call.result.is_error for call in steps[index - 1].calls)
        yield dialogue.note(history, index), max(weight, _DIAGNOSIS * follows_failure)
        yield from ((report, _REPORT) for report in dialogue.reports(history, index))


def _joined(quote: Quote, paragraphs: list[_Paragraph]) -> Placed:
    text, expected = "", 0
    for paragraph in paragraphs:
        text += ("\n" if paragraph.number == expected else "\n…\n") + paragraph.text
        expected = paragraph.number + 1
    return quote.position, labelled(quote.label, text + ("\n…" if expected < len(_paragraphs(quote.text)) else ""))


@lru_cache(maxsize=2048)
def _paragraphs(text: str) -> tuple[str, ...]:
    """A heading or a lead-in stays with what follows it, and a long list is parted between its items."""
    paragraphs, pending = [], ""
    for found in _PARAGRAPH.findall(text[: 50 * _PARAGRAPH_CHARS]):
        for line in found.strip("\n").split("\n"):
            if len(pending) > _PARAGRAPH_CHARS and not line.startswith((" ", "\t")):
                paragraphs.append(pending)
                pending = ""
            pending += f"\n{line}" if pending else line
        last_line = pending.rpartition("\n")[2].strip()
        if pending.strip() and not (last_line.startswith("#") or last_line.rstrip("*").endswith((":", "：", "--"))):
            paragraphs.append(pending)
            pending = ""
    return (*paragraphs, pending) if pending.strip() else tuple(paragraphs)


@lru_cache(maxsize=8192)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.lower()))
