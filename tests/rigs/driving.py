"""Takes a policy through a history step by step, in the pipeline's place."""

from dataclasses import dataclass, field

from msgspec import json
from msgspec.structs import replace

from compact.cutting.summarisers import SummariserSettings, summarise
from compact.history.context import context_of
from compact.history.cuts import Cut, Summary, SummaryRequest
from compact.history.situation import Budget, Situation
from compact.policies import policy_named


def extract(request):
    return summarise(SummariserSettings(), request.instructions, request.text, request.max_tokens).text


@dataclass
class Made:
    situation: Situation
    cut: Cut

    @property
    def history(self):
        return self.situation.context.history

    @property
    def first_kept(self):
        return self.history.positions[self.cut.first_kept_id]

    @property
    def text(self):
        return "\n".join(self.cut.blocks)


@dataclass
class Driver:
    name: str
    options: dict = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    write: object = extract
    delay_steps: int = 2
    """How long a background summary takes."""

    def __post_init__(self):
        self.policy = policy_named(self.name)
        self.settings = self.policy.settings_type(**self.options)
        self.made, self.requests, self.cut = [], [], None
        self._summary, self._due_at = None, 0

    def run(self, history):
        for count in range(1, len(history.steps) + 1):
            self.decide(replace(history, steps=history.steps[:count]))
        return self

    def decide(self, history, **fields):
        """One decision. A blocking summary is written at once, and a cut comes into force."""
        context = context_of(history, self.cut)
        for _ in range(2):
            if self._summary and self._summary.text is None and len(history.steps) >= self._due_at:
                self._summary = Summary(self._summary.request, self.write(self._summary.request), "a-model")
            situation = Situation(context, self.budget, summary=self._summary, **fields)
            decision = self.policy.decide(situation, self.settings)
            if isinstance(decision, Cut):
                # As from the ledger: the memo must be plain JSON.
                self.cut, self._summary = replace(decision, memo=json.decode(json.encode(decision.memo))), None
                self.made.append(Made(situation, decision))
            if not isinstance(decision, SummaryRequest):
                return decision
            self.requests.append(decision)
            self._summary = Summary(decision)
            self._due_at = len(history.steps) + (0 if decision.blocking else self.delay_steps)
            if not decision.blocking:
                return decision
        raise AssertionError("the policy asked for a second blocking summary of the same context")
