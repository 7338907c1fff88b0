"""What fills a context, and what a cut or a native compaction kept and dropped. All sizes are estimates."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from compact.history.context import Context
from compact.history.cuts import Cut
from compact.history.refs import input_text, run_stub
from compact.history.steps import Compaction, History, Step
from compact.history.tokens import calibrate, text_tokens


class Contents(Struct, frozen=True):
    tokens_by_kind: dict[str, int]
    tokens_by_tool: dict[str, int]
    """Calls and results together. Both are sorted, the largest first."""


class Drop(Struct, frozen=True):
    """Steps are counted from 1."""

    cut_id: str
    first_dropped: int
    last_dropped: int
    kept_steps: int
    dropped: Contents
    text: str
    """What stands for them. Empty if the provider encrypted it."""
    ref: str
    """Recalls all of the dropped steps."""


class Sizes:
    """Measures the first steps of one history, going on from the last time. Each drop holds all that came before."""

    def __init__(self) -> None:
        self._end, self._kinds, self._tools = 0, Counter[str](), Counter[str]()

    def of_first(self, steps: Sequence[Step], end: int, chars_per_token: float) -> Contents:
        if end < self._end:
            self._end, self._kinds, self._tools = 0, Counter(), Counter()
        kinds, tools = self._kinds, self._tools
        for step in steps[self._end : end]:
            kinds["thinking"] += len(step.thinking)
            kinds["assistant text"] += len(step.text)
            for message in step.after:
                kinds["harness text" if message.origin == "harness" else "user text"] += len(message.text)
            for call in step.calls:
                asked, answered = len(input_text(call)), len(call.result.text) if call.result else 0
                kinds["tool calls"] += asked
                kinds["tool results"] += answered
                tools[call.name] += asked + answered
        self._end = end
        by_kind, by_tool = (dict(_scaled(chars, 1 / chars_per_token).most_common()) for chars in (kinds, tools))
        return Contents(by_kind, by_tool)


def contents_of(context: Context) -> Contents:
    """The parts add up to the context's size: what no text accounts for, such as hidden thinking, is "other"."""
    whole = Sizes().of_first(steps := context.history.steps[context.first_whole :], len(steps), context.chars_per_token)
    kinds = Counter(whole.tokens_by_kind)
    kinds["cut or summary"] = sum(text_tokens(block, context.chars_per_token) for block in context.blocks)
    room = context.tokens - context.fixed_tokens
    scale = min(1, room / (kinds.total() or 1))
    kinds = _scaled(kinds, scale)
    kinds["other"] = room - kinds.total()
    kinds["system prompt, tools and first request"] = context.fixed_tokens
    return Contents(dict((+kinds).most_common()), dict(_scaled(Counter(whole.tokens_by_tool), scale).most_common()))


def drop_of_cut(history: History, cut: Cut, sizes: Sizes | None = None) -> Drop | None:
    """None if the history no longer holds its steps."""
    first_kept, newest = history.positions.get(cut.first_kept_id), history.positions.get(cut.newest_id)
    if first_kept is None or newest is None:
        return None
    return _drop(history, Compaction(newest + 1, first_kept, "\n".join(cut.blocks), cut.id), sizes)


def drop_at(history: History, at: float, sizes: Sizes | None = None) -> Drop | None:
    """Of the assistant's own compaction at about that time."""
    natives = [compaction for compaction in history.compactions if not compaction.cut_id]
    nearest = min(natives, key=lambda compaction: abs(compaction.at - at), default=None)
    return _drop(history, nearest, sizes) if nearest and abs(nearest.at - at) < 600 else None


def _drop(history: History, compaction: Compaction, sizes: Sizes | None) -> Drop | None:
    end = compaction.first_kept
    if not end:
        return None
    dropped = (sizes or Sizes()).of_first(history.steps, end, calibrate(history.steps[:end]))
    ref = run_stub(history, 0, end - 1).ref
    return Drop(compaction.cut_id, 1, end, compaction.before_step - end, dropped, compaction.summary, ref)


def _scaled(counts: Counter[str], factor: float) -> Counter[str]:
    return +Counter({name: int(count * factor) for name, count in counts.items()})
