"""Applies a policy to an agent's own list of messages. It reads no config, and keeps no ledger and no files."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, cast

import msgspec

from compact.assistants import proxied
from compact.cutting.pipeline import decide
from compact.cutting.summarisers import Written, summarise_request
from compact.errors import CompactError
from compact.history.cuts import Cut, NoCut, SummaryRequest
from compact.history.refs import resolve
from compact.history.sessions import Session
from compact.history.situation import Budget, Situation, moment_after
from compact.history.steps import History
from compact.history.usage import Prices
from compact.policies import DEFAULT_POLICY, policy_named
from compact.policies.base import Decision
from compact.proxy.contexts import context_in
from compact.proxy.layouts import Layouts
from compact.wire.bodies import Body, body_of, decode
from compact.wire.conversations import Conversation, ConversationReader
from compact.wire.dialects import DIALECTS
from compact.wire.splice import UNTOUCHED, Layout, spliced

__all__ = ["CompactError", "Compactor", "Cut", "Format", "Prices", "Summarise"]

Format = Literal["chat", "anthropic", "responses"]
Summarise = Callable[[str, str, int], str]
"""From instructions, the text to summarise and the most tokens allowed, to the summary."""
M = TypeVar("M")

_SESSION = Session("library", "library", "")


class Compactor:
    """Follows one conversation. Between two cuts, each list that it returns extends the one before."""

    def __init__(
        self,
        policy: str = DEFAULT_POLICY,
        *,
        format: Format = "chat",
        model: str = "",
        window_tokens: int = Budget().window_tokens,
        prices: Prices | None = None,
        summarise: Summarise | None = None,
        mark_cache: bool = False,
        **settings: Any,
    ) -> None:
        """`settings` are those of the policy, such as `threshold_tokens`. Raises `CompactError` for a wrong one.

        `model` decides whether the kept steps' thinking is sent after a cut. Without it, signed thinking is not.
        """
        dialects = {dialect.name: dialect for dialect in DIALECTS.values()}
        if format not in dialects:
            raise CompactError(f"There is no format {format!r}. Choose one of: {', '.join(dialects)}.")
        self._dialect, self._policy = dialects[format], policy_named(policy)
        try:
            self._settings = msgspec.convert(settings, self._policy.settings_type)
        except msgspec.ValidationError as error:
            known = ", ".join(self._policy.settings_type.__struct_fields__)
            raise CompactError(f"{error}. The settings of {policy} are: {known}.") from None
        if window_tokens < 1:
            raise CompactError("window_tokens must be at least 1.")
        self._budget = Budget(window_tokens)
        self._model = model
        self._prices, self._summarise, self._mark_cache = prices, summarise, mark_cache
        self._reader, self._layouts = ConversationReader(), Layouts(None)
        self._history = History(_SESSION)
        self._whole: list[Any] = []
        self._returned: list[Any] = []
        self.cut: Cut | None = None
        """The one in force in the list last returned."""
        self.reason = "nothing has been asked yet"
        """Why the last call cut, or did not."""

    def apply(self, messages: Iterable[M], *, force: bool = False) -> list[M]:
        """What to send. Pass the whole history, or the last list returned with new messages added; neither is changed.

        `force` cuts below the threshold too, for example after the provider refused a request as too long.
        Raises `CompactError` if the messages are in another format than this compactor's.
        """
        whole: list[Any] = list(messages)
        if self.cut and whole[: len(self._returned)] == self._returned:
            whole = self._whole + whole[len(self._returned) :]
        body = body_of({self._dialect.items_key: list(map(_plain, whole))}, self._dialect.items_key)
        conversation = self._reader.read(self._dialect, body.items, proxied.ADAPTER.speech)
        if not conversation.is_understood:
            self._refuse_other_format(body)
        layout = self._layout(body, conversation, force)
        sent = whole
        if not layout.changes_nothing:
            own = {id(raw): message for raw, message in zip(body.items, whole, strict=True)}
            items = spliced(body, conversation, layout, mark_cache=self._mark_cache).items
            sent = [own[id(raw)] if id(raw) in own else decode(raw) for raw in items]
        self._whole, self._returned, self.cut = whole, sent, layout.cut
        return cast(list[M], list(sent))

    def recall(self, ref: str) -> str:
        """The exact text that a stub stands for. Offer this to the model as a tool."""
        stubs = (stub for cut in self._layouts.cuts() for stub in cut.stubs if stub.ref == ref.strip().lower())
        texts = (resolve(self._history, stub) for stub in stubs)
        if (text := next((text for text in texts if text is not None), None)) is None:
            raise CompactError(f"No text has the ref {ref!r}.")
        return text

    def _refuse_other_format(self, body: Body) -> None:
        for dialect in DIALECTS.values():
            other = ConversationReader().read(dialect, body.items, proxied.ADAPTER.speech)
            if other.is_understood and any(step.calls for step in other.steps):
                raise CompactError(
                    f"These messages are not in the format {self._dialect.name!r}. Pass format={dialect.name!r}."
                )

    def _layout(self, body: Body, conversation: Conversation, force: bool) -> Layout:
        layout = self._layouts.current(conversation, self._model) if conversation.steps else UNTOUCHED
        decision: Decision
        if not conversation.is_understood:
            decision = NoCut(f"a message is not in the format {self._dialect.name!r}")
        elif not conversation.steps:
            decision = NoCut("the model has not answered yet")
        elif layout.cut and layout.cut.newest_id == conversation.steps[-1].id and not force:
            decision = NoCut("it was cut, and no call has been made since")
        else:
            context = context_in(body, conversation, _SESSION, layout.cut, {})
            self._history = context.history
            moment = moment_after(conversation.steps)
            situation = Situation(context, self._budget, prices=self._prices, moment=moment, forced=force)
            decision = decide(self._policy, self._settings, situation, self._write_summary)
        self.reason = decision.reason
        if isinstance(decision, Cut):
            layout = layout.with_cut(decision, len(conversation.steps), self._model)
            self._layouts.change(conversation, layout)
        return layout

    def _write_summary(self, request: SummaryRequest) -> Written:
        if self._summarise is None:
            return summarise_request(request)
        text = self._summarise(request.instructions, request.text, request.max_tokens)
        return Written(text, "a model") if text and text.strip() else Written(None, "a model", "the summary was empty")


def _plain(value: Any) -> Any:
    """The SDKs' messages and blocks are pydantic models."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True, by_alias=True)
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)
