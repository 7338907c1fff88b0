"""What the agent has been working with. It is rebuilt from the history at each cut, and so carried across cuts."""

from collections import defaultdict

from compact.history.steps import History, Step
from compact.policies.auto.accesses import Edit, accesses
from compact.policies.auto.files import File
from compact.policies.auto.names import Source, call_mentions, names_in, spoken_mentions

LOOK_BACK_STEPS = 300
_HALF_LIFE_STEPS = 15


class WorkingSet:
    def __init__(self, history: History, first_kept: int) -> None:
        self.files: dict[str, File] = defaultdict(File)
        self.name_weights: dict[str, float] = defaultdict(float)
        self.name_sources: dict[str, Source] = {}
        self.intent: dict[str, float] = defaultdict(float)
        """How much each name has been talked about lately."""
        self.edit_pace = 0.0
        """About how many of the last 15 steps edited a file."""
        self.tail_names: set[str] = set()
        self.tail_lines: set[str] = set()
        steps = history.steps
        for index in range(max(len(steps) - LOOK_BACK_STEPS, 0), len(steps)):
            self._take(steps[index], history.session.cwd, len(steps) - 1 - index, is_in_tail=index >= first_kept)

    def _take(self, step: Step, cwd: str, age_steps: int, *, is_in_tail: bool) -> None:
        recency = _HALF_LIFE_STEPS / (_HALF_LIFE_STEPS + age_steps)
        mentions, has_edit = list(spoken_mentions(step)), False
        for call in step.calls:
            path = ""
            for access in accesses(call, cwd):
                path, has_edit = access.path, has_edit or isinstance(access, Edit)
                self.files[path].take(access, age_steps)
                if is_in_tail:
                    self.tail_lines.update(access.new.split("\n") if isinstance(access, Edit) else access.lines)
            mentions += call_mentions(call, path)
        self.edit_pace += has_edit * recency**2
        for mention in mentions:
            weight, source = mention.weight * recency, mention.source
            for name in mention.names:
                self.name_weights[name] += weight
                if source.is_file or name not in self.name_sources:
                    self.name_sources[name] = source
                if mention.is_intent:
                    self.intent[name] += weight * recency
            # The tail loses its thinking.
            if is_in_tail and mention.names != names_in(step.thinking):
                self.tail_names.update(mention.names)
