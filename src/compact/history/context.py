"""What the model would read if it were called now, and where that may be cut."""

from msgspec import Struct
from msgspec.structs import replace

from compact.history.cuts import Cut
from compact.history.steps import History
from compact.history.tokens import CHARS_PER_TOKEN, calibrate, estimated_tokens, step_tokens, text_tokens


class Context(Struct, frozen=True):
    history: History
    tokens: int
    fixed_tokens: int
    """System prompt, tools and first request: what no cut removes."""
    first_whole: int = 0
    """Index of the first step that the model still reads whole."""
    cut: Cut | None = None
    """Ours, in force."""
    native_summary: str = ""
    """The assistant's own summary, while it stands in the context."""
    chars_per_token: float = CHARS_PER_TOKEN
    copies_requests: bool = False
    """The client would list a request in the tail twice, unless the tail is only the newest step."""

    @property
    def base_id(self) -> str:
        """Changes whenever the prefix does, which makes a summary in preparation stale."""
        return self.cut.id if self.cut else f"native-{self.first_whole}"

    @property
    def blocks(self) -> tuple[str, ...]:
        """The text that stands for the steps before `first_whole`."""
        return self.cut.blocks if self.cut else (self.native_summary,)

    @property
    def is_just_cut(self) -> bool:
        """No call has been made since our cut."""
        return self.cut is not None and any(step.id == self.cut.newest_id for step in self.history.steps[-1:])

    @property
    def can_append(self) -> bool:
        """Not to a cut that a fork inherited: the user's words in that are in its opening too, and would be doubled."""
        return self.cut is not None and self.first_whole > 0

    def is_legal(self, first_kept: int) -> bool:
        """Whether a tail may start at this step. It drops at least one step and keeps at least one."""
        steps = self.history.steps
        if not self.first_whole < first_kept < len(steps):
            return False
        # A step that holds only thinking is empty once its thinking is removed.
        return not steps[first_kept].joined and bool(steps[first_kept].text or steps[first_kept].calls)

    def legal_position(self, wanted: int) -> int | None:
        """The latest legal start of a tail that keeps every step from `wanted` on, or from a later request on."""
        steps = self.history.steps
        if self.copies_requests:
            asked = (i for i in range(max(wanted, 0), len(steps)) if any(m.origin == "user" for m in steps[i].after))
            wanted = max(asked, default=wanted - 1) + 1
        latest = min(wanted, len(steps) - 1)
        return next((index for index in range(latest, self.first_whole, -1) if self.is_legal(index)), None)

    def tail_tokens(self, first_kept: int) -> int:
        steps = self.history.steps
        return sum(step_tokens(steps, index, self.chars_per_token) for index in range(first_kept, len(steps)))

    def tokens_after(self, blocks: tuple[str, ...], first_kept: int) -> int:
        block_tokens = sum(text_tokens(block, self.chars_per_token) for block in blocks)
        return self.fixed_tokens + block_tokens + self.tail_tokens(first_kept)


def sized_by_text(context: Context) -> Context:
    """At least as large as its text, for a session whose reported usage does not show that."""
    steps, ratio = context.history.steps, context.chars_per_token
    tokens = sum(text_tokens(block, ratio) for block in context.blocks)
    tokens += sum(estimated_tokens(step, ratio) for step in steps[context.first_whole :])
    return replace(context, tokens=max(context.tokens, context.fixed_tokens + tokens))


def context_of(history: History, cut: Cut | None = None) -> Context:
    """`cut` is ours that is in force. Without one, the transcript's last compaction counts, if it has any."""
    steps, ratio = history.steps, calibrate(history.steps)
    first_whole, measured_from, blocks, native_summary = 0, 0, tuple[str, ...](), ""
    if cut:
        first_whole, blocks = history.positions[cut.first_kept_id], cut.blocks
        measured_from = history.positions.get(cut.newest_id, first_whole) + 1
    elif history.compactions:
        last = history.compactions[-1]
        first_whole, measured_from, blocks = last.first_kept, last.before_step, (last.summary,)
        # A cut of ours that the ledger does not know is dropped by the next one like any other, not nested in it.
        native_summary = "" if last.cut_id and (last.before_step or history.opening) else last.summary
    fixed = _fixed_tokens(history, ratio)
    measured = next((i for i in range(len(steps) - 1, measured_from - 1, -1) if steps[i].usage), None)
    if measured is not None and (usage := steps[measured].usage):
        tokens = usage.prompt_tokens + sum(estimated_tokens(step, ratio) for step in steps[measured:])
    else:
        tokens = Context(history, 0, fixed, chars_per_token=ratio).tokens_after(blocks, first_whole)
    return Context(history, tokens, min(fixed, tokens), first_whole, cut, native_summary, ratio)


def _fixed_tokens(history: History, chars_per_token: float) -> int:
    """The smallest prompt seen: the first, unless the transcript begins in the middle of a conversation."""
    prompts = (step.usage.prompt_tokens for step in history.steps if step.usage)
    return min(prompts, default=sum(text_tokens(message.text, chars_per_token) for message in history.opening))
