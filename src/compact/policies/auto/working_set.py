"""What the agent is likely to need next: parts of the files it works on, and the names it has seen."""

from collections import defaultdict
from collections.abc import Iterator

from compact.history.steps import History
from compact.policies.auto import excerpts
from compact.policies.auto.accesses import accesses
from compact.policies.auto.files import File
from compact.policies.auto.names import Names, Source, call_texts, names_in, spoken_texts
from compact.policies.blocks import Passage, inline, joined

LOOK_BACK_STEPS = 300
HALF_LIFE_STEPS = 15
NAME_HALF_LIFE_STEPS = 15
LENGTH_POWER = 1.0


class WorkingSet:
    """Rebuilt from the history at each cut, so what is still in use is carried across any number of them."""

    def __init__(self, history: History, first_kept: int) -> None:
        self.files: dict[str, File] = defaultdict(File)
        self.names = Names()
        self.mentions = Names()
        self.in_tail: set[str] = set()
        steps = history.steps
        for index in range(max(len(steps) - LOOK_BACK_STEPS, 0), len(steps)):
            recency = HALF_LIFE_STEPS / (HALF_LIFE_STEPS + len(steps) - 1 - index)
            name_recency = NAME_HALF_LIFE_STEPS / (NAME_HALF_LIFE_STEPS + len(steps) - 1 - index)
            texts = list(spoken_texts(steps[index]))
            for call in steps[index].calls:
                path = ""
                for access in accesses(call, history.session.cwd):
                    self.files[path := access.path].take(access, recency)
                texts += call_texts(call, path)
            for source, text, weight in texts:
                self.names.take(source, text, weight * name_recency)
                if weight >= 0.7 and not source.is_file:
                    self.mentions.take(source, text, weight * recency**2)
                if index >= first_kept and text is not steps[index].thinking:
                    self.in_tail.update(names_in(text))
        self.tail_lines = {
            line
            for step in steps[first_kept:]
            for call in step.calls
            for access in accesses(call, history.session.cwd)
            for line in (access.new.split("\n") if hasattr(access, "new") else access.lines)
        }

    def passage(self, shown: str, code_chars: float, name_chars: float) -> Passage:
        """`shown` is the rest of the block, whose names need no repeating."""
        paragraphs = excerpts.choose(self.files, self.mentions.weights, code_chars, self.tail_lines)
        known = self.in_tail.union(names_in(shown), *(names_in(paragraph.text) for paragraph in paragraphs))
        names = self._chosen_names(known, name_chars)
        return joined(map(Passage, self._sections(paragraphs, names)), "\n\n")

    def _chosen_names(self, known: set[str], budget_chars: float) -> dict[Source, list[str]]:
        chosen: dict[Source, list[str]] = {}
        weights = self.names.weights
        for name in sorted(weights, key=lambda name: -weights[name] / (len(name) + 10) ** LENGTH_POWER):
            if name in known:
                continue
            source = self.names.sources[name]
            if name in self.files:
                source, name = Source(name, is_file=True), ""
            budget_chars -= len(name) + 1 + (0 if source in chosen else len(source.label) + 15)
            if budget_chars < 0:
                break
            chosen.setdefault(source, []).append(name)
        return chosen

    def _sections(self, paragraphs: list[excerpts.Paragraph], names: dict[Source, list[str]]) -> Iterator[str]:
        paths = {p.path for p in paragraphs} | {source.label for source in names if source.is_file}
        if paths:
            yield "# Files, as last seen or edited (each line is indented by two more spaces than in the file)"
        for path in sorted(paths):
            file = self.files[path]
            lines = [f"{'Edited' if file.edited else 'Read'}: {inline(path)}"]
            lines += excerpts.excerpts(file, [p for p in paragraphs if p.path == path])
            if listed := _listed(names.get(Source(path, is_file=True), [])):
                lines.append(f"names in it: {listed}")
            yield "\n".join(lines)
        others = [f"In {inline(s.label)}: {_listed(found)}" for s, found in names.items() if not s.is_file]
        if others:
            yield "\n".join(["# Other names seen", *sorted(others)])


def _listed(names: list[str]) -> str:
    return " ".join(sorted(filter(None, names)))
