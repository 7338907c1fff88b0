"""A summary made of lines picked from the text. It calls no model and words nothing of its own."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from compact.config import SummariserSettings
from compact.cutting.summarisers.answers import TryResult
from compact.history.tokens import CHARS_PER_TOKEN
from compact.policies.summary_source import SourceLine, entries_in, without_middle

_CHANGED, _READ, _PLAN = "Files changed:", "Files read:", "Latest plan:"
_ERRORS, _COMMANDS, _SAID = "Errors:", "Commands and searches:", "The assistant said:"
_EARLIER = "From an earlier summary:"
_SHARES = {_CHANGED: 0.1, _PLAN: 0.08, _READ: 0.12, _ERRORS: 0.1, _SAID: 0.3, _EARLIER: 0.15, _COMMANDS: 0.15}
"""Of the budget. What a section does not need goes to the others, in this order."""

_DEFINITION = re.compile(r"\b(?:def|class|function|func|fn|struct|interface|enum|trait) +([A-Za-z_]\w{2,60}) ?[({:<]")
_NAMES_PER_FILE = 12
_SHORTEST_CHARS = 2_000
_LEAST_SHRINKAGE = 8

Items = dict[str, dict[str, str]]
"""For each section, its lines by subject, oldest first. A newer line on a subject replaces the older."""


def ask(settings: SummariserSettings, instructions: str, text: str, max_tokens: int) -> TryResult:
    max_chars = min(int(max_tokens * CHARS_PER_TOKEN), max(len(text) // _LEAST_SHRINKAGE, _SHORTEST_CHARS))
    items: Items = defaultdict(dict)
    entries = list(entries_in(text))
    for entry, following in zip_longest(entries, entries[1:]):
        for section, subject, line in _lines(entry, following):
            items[section].pop(subject, None)
            items[section][subject] = f"- {line}"
    chosen = _newest_that_fit(items, max_chars)
    sections = ("\n".join([section, *reversed(lines)]) for section, lines in chosen.items() if lines)
    return TryResult("\n\n".join(sections) or "Nothing to extract.")


def _lines(entry: SourceLine, following: SourceLine | None) -> Iterator[tuple[str, str, str]]:
    if entry.role == "earlier_summary":
        yield from _carried_lines(entry.text)
    elif entry.role == "assistant":
        # What it says without going on to a tool is mostly a conclusion.
        is_conclusion = not (following and following.role == "call")
        yield _SAID, entry.text, _at(entry) + _short(entry.text, 1_200 if is_conclusion else 300)
    elif entry.role == "call":
        yield from _call_lines(entry, following if following and following.role in ("result", "error") else None)


def _call_lines(call: SourceLine, result: SourceLine | None) -> Iterator[tuple[str, str, str]]:
    output = result.text if result else ""
    action = f"{call.tool} {_short(', '.join(call.paths) if call.kind != 'search' and call.paths else call.text, 160)}"
    if result and result.role == "error":
        yield _ERRORS, action, f"{_at(call)}{action} → {_short(output, 300)}"
    elif call.kind in ("plan", "approval"):
        yield _PLAN, _PLAN, _short(call.text, 1_500)
    elif call.paths and call.kind in ("edit", "write"):
        yield from ((_CHANGED, path, _short(path, 300) + _defined_in(call.text)) for path in call.paths)
    elif call.paths and call.kind == "read":
        yield from ((_READ, path, _short(path, 300) + _defined_in(output)) for path in call.paths)
    else:
        yield _COMMANDS, action, f"{_at(call)}{action} → {_short(output, 800 if call.kind == 'agent' else 160)}"


def _carried_lines(summary: str) -> Iterator[tuple[str, str, str]]:
    """Lines of an earlier extract go back to their sections, so that summaries never nest."""
    section = _EARLIER
    for line in filter(None, map(str.strip, summary.split("\n"))):
        if line in _SHARES:
            section = line
        else:
            line = _short(line.removeprefix("- "), 1_500)
            yield section, _PLAN if section == _PLAN else line.partition(" (defines ")[0], line


def _newest_that_fit(items: Items, max_chars: int) -> dict[str, list[str]]:
    waiting = {section: list(items[section].values()) for section in _SHARES}
    chosen: dict[str, list[str]] = {section: [] for section in _SHARES}
    left = max_chars - sum(len(section) + 2 for section in _SHARES if waiting[section])
    shares: Iterable[tuple[str, float]] = [*_SHARES.items(), *dict.fromkeys(_SHARES, 1.0).items()]
    for section, share in shares:
        room = min(int(max_chars * share), left)
        while waiting[section] and (size := len(waiting[section][-1]) + 1) <= room:
            chosen[section].append(waiting[section].pop())
            room, left = room - size, left - size
    return chosen


def _defined_in(code: str) -> str:
    names = list(dict.fromkeys(_DEFINITION.findall(code.replace("\\n", "\n"))))[:_NAMES_PER_FILE]
    return f" (defines {', '.join(names)})" if names else ""


def _at(entry: SourceLine) -> str:
    return f"step {entry.step}: " if entry.step else ""


def _short(text: str, max_chars: int) -> str:
    return without_middle(" ".join(text.split()), max_chars)
