"""Focus (arXiv 2601.07190): the agent marks spans of its work. A closed span goes, and its lesson stays."""

import sys

from msgspec.structs import replace

from compact.history.cuts import Cut, NoCut
from compact.history.situation import Situation
from compact.history.steps import History
from compact.policies import blocks, focus_spans
from compact.policies.base import Count, Guidance, Policy, Positive, Settings, Share
from compact.policies.blocks import Passage, clipped, dropped_steps, joined, labelled
from compact.policies.focus_spans import REMINDER_CALLS, Span, declared_spans, inferred_spans
from compact.policies.outline import signature
from compact.policies.records import newest_that_fit, record, written_out
from compact.policies.requests import REQUEST_BUDGET_TOKENS
from compact.policies.tails import after_native_summary, tail_within

_FULL_SHARE = 0.9
_INFERRED_CALL_CHARS = 100
_INFERRED_TEXT_CHARS = 1_000


class FocusSettings(Settings, frozen=True, kw_only=True):
    reminder_calls: Positive = REMINDER_CALLS
    knowledge_tokens: Count = 20_000
    """Past this, the oldest lessons become a stub."""
    record_tokens: Positive | None = None
    """Past this, the oldest steps outside any span go too. Unset, half the usable window."""
    request_tokens: Count = REQUEST_BUDGET_TOKENS
    min_gain_share: Share = 0
    infer_spans: bool = False
    """For simulating a session whose agent marked no spans."""


def threshold(situation: Situation, settings: FocusSettings) -> int:
    return settings.threshold_tokens or 0


def decide(situation: Situation, settings: FocusSettings) -> Cut | NoCut:
    context, steps = situation.context, situation.context.history.steps
    if refusal := blocks.below_threshold(situation, threshold(situation, settings)):
        return refusal
    inferred = inferred_spans(steps, settings.reminder_calls) if settings.infer_spans else []
    # Most calls close no span, and are answered without reading the whole history's tool calls.
    is_due = declared_spans(steps[context.first_whole :]) or (inferred and inferred[-1].closed_at > context.first_whole)
    spans = declared_spans(steps) or inferred if is_due or situation.forced or situation.pressure else []
    record_tokens = settings.record_tokens or situation.budget.usable_tokens // 2

    decision: Cut | NoCut = NoCut("the agent has completed no span that could be dropped")
    waiting = [span for span in spans if span.first < span.end and span.closed_at > context.first_whole]
    if waiting and not situation.pressure:
        reason = "the agent completed a span" if waiting[-1].notes else "an inferred span ended"
        decision = _cut(situation, settings, spans, context.legal_position(waiting[-1].end), record_tokens, reason)
    is_enough = isinstance(decision, Cut) and decision.tokens_after < _FULL_SHARE * situation.budget.usable_tokens
    if is_enough or not (situation.forced or situation.pressure):
        return decision

    # Room is needed whether or not the agent has made any.
    room_tokens = min(record_tokens, context.tokens - context.fixed_tokens) // 4 ** (1 + situation.pressure)
    reason = blocks.threshold_reason(situation, threshold(situation, settings))
    return _cut(situation, settings, spans, tail_within(situation, room_tokens), room_tokens, reason)


def _cut(
    situation: Situation,
    settings: FocusSettings,
    spans: list[Span],
    first_kept: int | None,
    record_tokens: int,
    reason: str,
) -> Cut | NoCut:
    if first_kept is None:
        return blocks.NOTHING_TO_DROP
    context, steps = situation.context, situation.context.history.steps
    spans = [span for span in spans if span.first < first_kept]
    in_spans = {index for span in spans for index in range(span.first, span.end)}
    # What an earlier cut has dropped does not come back.
    oldest = context.cut.memo.get("oldest_shown", context.first_whole) if context.cut else after_native_summary(context)
    shown = newest_that_fit(
        set(range(oldest, first_kept)) - in_spans,
        lambda index: written_out(steps[index], context.history.number_of(index), sys.maxsize),
        record_tokens * context.chars_per_token,
    )
    other_steps = record(situation, 0, first_kept, shown, settings.request_tokens)
    return blocks.build_cut(
        situation,
        "focus",
        [_knowledge(situation, settings, spans), joined([blocks.native_summary(situation), other_steps], "\n\n")],
        first_kept,
        reason,
        min_gain_share=settings.min_gain_share,
        memo={"oldest_shown": shown[0][0] if shown else first_kept},
    )


def _knowledge(situation: Situation, settings: FocusSettings, spans: list[Span]) -> Passage:
    if not spans:
        return Passage("")
    history = situation.context.history
    max_chars = settings.knowledge_tokens * situation.context.chars_per_token / 4**situation.pressure
    lessons = newest_that_fit(range(len(spans)), lambda index: _lesson(history, spans[index]), max_chars)
    older = spans[: len(spans) - len(lessons)]
    end = older[-1].closed_at + 1 if older else 0
    title = (
        "Knowledge: the assistant's own notes on the spans that it completed."
        if spans[0].notes
        else "Knowledge: extracts from inferred spans. The assistant neither marked nor summarised them."
    )
    stub = dropped_steps(history, 0, end, f"dropped, with the notes on {len(older)} of the spans")
    return joined([Passage(title), stub, *(lesson for _, lesson in lessons)], "\n\n")


def _lesson(history: History, span: Span) -> Passage:
    notes = span.notes or _extracts(history, span)
    stub = dropped_steps(history, span.first, span.end, "dropped as a span" if span.notes else "dropped, inferred span")
    return joined([stub, *(labelled(field, text) for field, text in notes.items())])


def _extracts(history: History, span: Span) -> dict[str, str]:
    steps = history.steps[span.first : span.end]
    calls = dict.fromkeys(signature(call, _INFERRED_CALL_CHARS) for step in steps for call in step.calls)
    said = max((step.text for step in steps), key=len)
    return {"calls": "\n".join(calls), "assistant": clipped(said, _INFERRED_TEXT_CHARS)}


POLICY = Policy(
    name="focus",
    description="Drops each span of work that the agent completes, and keeps the agent's notes on it.",
    settings_type=FocusSettings,
    decide=decide,
    threshold=threshold,
    guidance=Guidance[FocusSettings](
        tools=focus_spans.TOOLS,
        closing_tool=focus_spans.COMPLETE,
        instructions=focus_spans.INSTRUCTIONS,
        reminder=focus_spans.REMINDER,
        reminder_calls=lambda settings: settings.reminder_calls,
        is_reminder_due=focus_spans.reminder_due,
        lessons=lambda steps: [(span.closed_at, span.notes) for span in declared_spans(steps)],
        for_replay=lambda settings: replace(settings, infer_spans=True),
    ),
)
