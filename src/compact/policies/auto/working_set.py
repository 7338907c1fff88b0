"""What the agent has been working with. It is rebuilt from the history at each cut, and so carried across cuts."""

from collections import defaultdict
from itertools import filterfalse

from compact.history.accesses import Edit, accesses
from compact.history.steps import History, Step
from compact.policies.auto.files import File
from compact.policies.auto.names import NameSource, call_mentions, names_in, spoken_mentions

LOOK_BACK_STEPS = 300
"""Bounds the work of one cut, however long the session."""
_HALF_LIFE_STEPS = 15


class WorkingSet:
    def __init__(self, history: History, first: int, first_kept: int) -> None:
        """Of the steps from `first` on."""
        self.files: dict[str, File] = defaultdict(File)
        self.name_weights: dict[str, float] = defaultdict(float)
        self.name_sources: dict[str, NameSource] = {}
        self.intent: dict[str, float] = defaultdict(float)
        """How much each name has been talked about lately."""
        self.edit_pace = 0.0
        """About how many of the last 15 steps edited a file."""
        self.tail_names: set[str] = set()
        self.tail_lines: set[str] = set()
        steps = history.steps
        for index in range(first, len(steps)):
            self._take(steps[index], history.session.cwd, len(steps) - 1 - index, is_in_tail=index >= first_kept)

    @property
    def share_from_memory(self) -> float:
        """Of this agent's edits, those for which it did not read the text again. A third, until it has made some."""
        files = self.files.values()
        return (1 + sum(file.changes_from_memory for file in files)) / (3 + sum(file.changes for file in files))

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
        weights, sources, intent = self.name_weights, self.name_sources, self.intent
        for mention in mentions:
            weight = mention.weight * recency
            for name in mention.names:
                weights[name] += weight
            for name in mention.names if mention.is_intent else ():
                intent[name] += weight * recency
            # A name is listed under the last file that held it, or else under where it first came up.
            unplaced = mention.names if mention.source.is_file else filterfalse(sources.__contains__, mention.names)
            sources.update(dict.fromkeys(unplaced, mention.source))
            # The tail loses its thinking.
            if is_in_tail and mention.names != names_in(step.thinking):
                self.tail_names.update(mention.names)
