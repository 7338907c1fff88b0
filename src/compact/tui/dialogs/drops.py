"""What a cut or a native compaction keeps and drops, in words."""

from collections.abc import Iterator

from textual.content import Content

from compact.reports.contents import Drop
from compact.tui.dialogs.dialog import Fact, Part, fact
from compact.tui.text import MUTED, bar, line, muted, passage
from compact.tui.widgets.shares import shares_of
from compact.wording import counted, tokens

_SHOWN_TOOLS = 4


def sizes(before_tokens: int, after_tokens: int) -> Fact:
    less = f"  {1 - after_tokens / (before_tokens or 1):.0%} less"
    return fact("Context", f"{tokens(before_tokens)} → about ", line(tokens(after_tokens), "bold"), muted(less))


def described(drop: Drop, *, is_ours: bool = True) -> Iterator[Part]:
    kinds, whole = drop.dropped.tokens_by_kind, sum(drop.dropped.tokens_by_kind.values())
    kept = [
        *["the first request"] * is_ours,
        f"the last {counted(drop.kept_steps, 'step')} whole" * bool(drop.kept_steps),
    ]
    yield fact("Kept", ", ".join(filter(None, [*kept, "the text below" * bool(drop.text)])) or "the provider's summary")
    yield fact("Dropped", f"steps {drop.first_dropped} to {drop.last_dropped}, about {tokens(whole)} tokens")
    for part in shares_of(kinds, whole):
        yield fact("", muted(f"{part.name:<15}{tokens(part.tokens):>6} "), bar(part.share, 24))
    if tools := list(drop.dropped.tokens_by_tool.items())[:_SHOWN_TOOLS]:
        yield fact("", line("by tool: " + ", ".join(f"{name} {tokens(size)}" for name, size in tools), MUTED))


def replacement(drop: Drop) -> Iterator[Part]:
    yield ""
    if drop.text:
        yield Content.styled("What the model reads in their place", "bold $primary")
        yield passage(drop.text)
    else:
        yield muted("The transcript does not hold the summary in a form that can be read.")
