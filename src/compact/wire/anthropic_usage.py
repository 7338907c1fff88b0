"""The `usage` of Anthropic's Messages API, and the calls that it bills."""

from collections.abc import Iterator

from msgspec import Struct

from compact.history.sessions import Call, Terms
from compact.history.usage import TokenCount, Usage

_ANSWERS = ("message", "fallback_message")
_USUAL = (None, "", "standard")
_INCOMPLETE = Terms(is_incomplete=True)


class _Writes(Struct, gc=False):
    ephemeral_1h_input_tokens: TokenCount | None = 0


class _ServerTools(Struct, gc=False):
    web_search_requests: TokenCount | None = 0


class _Counts(Struct, gc=False):
    input_tokens: TokenCount | None = 0
    output_tokens: TokenCount | None = 0
    cache_read_input_tokens: TokenCount | None = 0
    cache_creation_input_tokens: TokenCount | None = 0
    cache_creation: _Writes | None = None

    @property
    def total_tokens(self) -> int:
        cached = (self.cache_read_input_tokens or 0) + (self.cache_creation_input_tokens or 0)
        return cached + (self.input_tokens or 0) + (self.output_tokens or 0)

    def counted(self) -> Usage:
        written = self.cache_creation_input_tokens or 0
        for_an_hour = (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0
        return Usage(
            self.input_tokens or 0,
            self.output_tokens or 0,
            self.cache_read_input_tokens or 0,
            written,
            for_an_hour if for_an_hour < written else written,
        )


class _Iteration(_Counts, gc=False):
    type: str | None = "message"
    model: str | None = None


class ApiUsage(_Counts, gc=False):
    """One request may run several inferences. The counts at the top add up only those of the model that answered."""

    iterations: list[_Iteration] | None = None
    server_tool_use: _ServerTools | None = None
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None

    def usage(self) -> Usage:
        """Of the inference that ended the answer, whose prompt is the context."""
        usage = self.counted()
        if self.iterations and len(self.iterations) > 1 and usage.total_tokens and (last := self._last_answer()):
            return last.counted()
        return usage

    def terms(self, is_incomplete: bool = False) -> Terms | None:
        searches = (self.server_tool_use and self.server_tool_use.web_search_requests) or 0
        is_usual = self.speed in _USUAL and self.service_tier in _USUAL and self.inference_geo != "us"
        if is_usual and not searches:
            return _INCOMPLETE if is_incomplete else None
        tiers = [word for word in (self.speed, self.service_tier) if word and word not in _USUAL]
        return Terms(" ".join(tiers + ["us"] * (self.inference_geo == "us")), searches, is_incomplete)

    def beside(self, call: Call) -> Iterator[Call]:
        """The other inferences of that call: a server tool's rounds, an advisor, a compaction, a declined attempt."""
        last = self._last_answer()
        for index, part in enumerate(self.iterations or ()):
            usage, model = part.counted(), part.model or call.model
            if part is last or not usage.total_tokens:
                continue
            if last and last.type == "fallback_message" and model != call.model and not usage.output_tokens:
                # Whether an attempt that declined at once is billed depends on why it declined.
                usage = Usage()
            tiers = [word for word in (call.terms or Terms()).tier.split() if model == call.model or word != "fast"]
            terms = Terms(" ".join(tiers)) if tiers else None
            yield Call(
                f"{call.key}#{index}", call.session_id, call.at, model, usage, "", call.copied, aside=True, terms=terms
            )

    def _last_answer(self) -> _Iteration | None:
        return next((part for part in reversed(self.iterations or ()) if part.type in _ANSWERS), None)
