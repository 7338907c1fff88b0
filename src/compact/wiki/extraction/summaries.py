"""What the agent kept for itself: the lessons of a focus span, and the assistant's own summaries."""

import re
from collections.abc import Iterable, Iterator

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.reading import Reading
from compact.wiki.findings import Finding, Label
from compact.wiki.markup import clip
from compact.wiki.words import fold

Lesson = tuple[int, dict[str, str]]
"""The index of the step that closed a span, and its goal, tried, learned and outcome."""

_MAX_PER_SUMMARY = 8
_MAX_STATEMENT_CHARS = 700
_SECTIONS: dict[Label, re.Pattern[str]] = {
    "fix": cue("errors?(?: and| &) fix(?:es)? | bugs? fixed | 错误与?修复"),
    "decision": cue("decisions? | 决[定策]"),
    "dead-end": cue("dead ends? | (?:did not|didn't) work | failed (?:attempts|approaches)"),
    "fact": cue(
        "discoveries | gotchas | lessons | learnings | technical concepts | problem solving | critical context"
    ),
    "question": cue("open questions? | unresolved | 未解决"),
}
_CURE = cue("fix(?:ed)? | resolved | solved | solution | workaround | changed | switched | replaced | 修复 | 解决 | 改")
_TRIVIAL = cue(r"""
    unused | dead code | format\w* | lint\w* | typo | comments? | wrong directory | merge conflicts? | rebase
    not (?:been )?read | edit tool | string to replace | old_string | permission | denied | agents? | user | stale build
    not yet | pre-existing | expected during | tests? (?:assert|expect)\w* | before (?:defining|creating)
""")
_PROGRESS = cue("^(?:verified|ensured|solved|unsolved) | in progress | confirm(?:s|ed) that | root cause identified")
_CREDIT = cue("(?:caught|flagged|noticed|discovered) (?:this|it|independently|by|only|during|in review)")
_GAVE_UP = cue(r"""
    fail\w* | abandon\w* | dead.end | gave up | reverted | (?:did|does)(?: not|n't) (?:work|help) | no (?:luck|effect)
    失败 | 放弃 | 无效
""")
_MENDED = cue(r"(?<!not )(?:fixed|resolved|pass(?:es|ed|ing)?|works) | 修复 | 通过 | 解决")


def from_focus(reading: Reading, lessons: Iterable[Lesson]) -> Iterator[Finding]:
    for index, notes in lessons:
        goal, tried, learned, outcome = (
            clip(reading.text(notes.get(key, "")), 600) for key in ("goal", "tried", "learned", "outcome")
        )
        if prose.length(learned) < 15:
            continue
        label: Label = (
            "fix" if _MENDED.search(fold(outcome)) else "dead-end" if _GAVE_UP.search(fold(outcome)) else "fact"
        )
        context = [f"{name}: {text}" for name, text in (("Goal", goal), ("Tried", tried), ("Outcome", outcome)) if text]
        yield Finding(
            label=label,
            title=prose.headline(learned),
            statement="\n\n".join([learned, *context]),
            source=reading.source(index, "agent-claimed", learned),
            gist=learned,
        )


def from_native(reading: Reading) -> Iterator[Finding]:
    """Never a rule: a summary is the model's account, even where it reports the user's words."""
    for compaction in reading.history.compactions:
        if compaction.cut_id:
            continue
        index = min(compaction.before_step, len(reading.steps)) - 1
        summary = reading.text(compaction.summary.rpartition("</analysis>")[2])
        found = [
            Finding(
                label=label,
                title=item.lead if prose.length(item.lead) > 30 else prose.headline(item.text),
                statement=item.text,
                source=reading.source(index, "model-summarised", quote, compaction.at),
            )
            for label, item, quote in _items(summary)
            if _is_worth_keeping(label, item.text)
        ]
        yield from sorted(found, key=lambda finding: finding.label == "fact")[:_MAX_PER_SUMMARY]


def _items(summary: str) -> Iterator[tuple[Label, prose.Passage, str]]:
    """Each item of a section that we know, joined with the items under it, and the words that open it."""
    # Claude Code numbers its sections, and indents what is in them.
    summary = re.sub(r"^\d+\. \**([A-Z][\w &]+):?\**:?[ \t]*$", r"## \1", summary, flags=re.MULTILINE)
    groups: list[list[prose.Passage]] = []
    for passage in prose.passages(summary):
        if passage.depth == 1:
            groups.append([passage])
        elif passage.depth and groups:
            groups[-1].append(passage)
    for first, *rest in groups:
        label = next((label for label, section in _SECTIONS.items() if section.search(fold(first.heading))), None)
        if label:
            said = (sentence for part in (first, *rest) for sentence in prose.sentences(part.text))
            text = " ".join(s + "." * (s[-1].isalnum() or s[-1] in "`)") for s in said if not _CREDIT.search(s))
            lead = re.sub(r" \([^)]*\)$", "", first.lead)
            yield label, prose.Passage(re.sub(r" \((?:PR|[Ii]ssue) #\d+\)", "", text), lead=lead), first.text


def _is_worth_keeping(label: Label, text: str) -> bool:
    words = prose.words_only(text)
    if not 50 <= prose.length(text) <= _MAX_STATEMENT_CHARS or _TRIVIAL.search(words):
        return False
    if label == "fix":
        return bool(prose.anchors(text) and _CURE.search(words))
    if label == "fact":
        is_telling = prose.REASON.search(words) or prose.TRAP.search(words)
        is_settled = all(map(prose.is_settled, prose.sentences(text))) and not _PROGRESS.search(words)
        return bool(is_telling and is_settled and prose.anchors(text) and prose.length(text) >= 100)
    return label != "decision" or bool(prose.anchors(text) or prose.REASON.search(words))
