"""What the agent kept for itself: the lessons that it noted for a policy, and the assistant's own summaries."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.findings import Finding, Label
from compact.wiki.markup import clip
from compact.wiki.words import fold

Lesson = tuple[int, dict[str, str]]
"""The index of the step that closed a span, and its goal, tried, learned and outcome."""

_MAX_PER_SUMMARY = 10
_MAX_STATEMENT_CHARS = 700
_SECTIONS: dict[Label, re.Pattern[str]] = {
    "fix": cue("errors?(?: and| &) fix(?:es)? | bugs? fixed | 错误与?修复"),
    "decision": cue("decisions? | 决[定策]"),
    "dead-end": cue("dead ends? | (?:did not|didn't) work | failed (?:attempts|approaches)"),
    "fact": cue("discoveries | gotchas | lessons | learnings | problem solving"),
    "question": cue("open questions? | unresolved | 未解决"),
}
_CURE = cue("""
    fix(?:ed)? | resolved | solved | solution | workaround | changed | switched | replaced | rewrote | 修复 | 解决 | 改
""")
_REFUTED = cue(r"misdiagnos\w+ | red herring | ruled out | (?:initially|wrongly) (?:thought|assumed|blamed) | 误判")
_ROOT_CAUSE = cue(r"(?:\w+ )?root cause | 根因 | 根本原因")
_TRIVIAL = cue(r"""
    unused | dead code | format\w* | lint\w* | typo | comments? | wrong directory | merge conflicts? | rebase
    not (?:been )?read | edit tool | string to replace | old_string | permission | denied | agents? | stale build
    not yet | pre-existing | expected during | tests? (?:assert|expect)\w* | before (?:defining|creating)
    ^user | fix: (?:confirmed|(?:re)?tested|told|waited|ran)
""")
_ABSENCE = cue("not found | no such | (?:does|did)(?: not|n't) (?:exist|have)")
_SYMPTOM = cue(r"errors? | fatal | can(?:no|')t | could(?: not|n't) | undefined | (?-i:E[A-Z]{5,}|\w+Error)")
_CREDIT = cue("(?:caught|flagged|noticed|discovered) (?:this|it|independently|by|only|during|in review)")
_CONVERSATION = cue("user (?:initially )?(?:asked|decided)")
_GAVE_UP = cue(r"""
    fail\w* | abandon\w* | dead.end | gave up | reverted | (?:did|does)(?: not|n't) (?:work|help) | no (?:luck|effect)
    失败 | 放弃 | 无效
""")
_MENDED = cue(r"(?<!not )(?:fixed|resolved|pass(?:es|ed|ing)?|works) | 修复 | 通过 | 解决")


def from_lessons(dialogue: Dialogue, lessons: Iterable[Lesson]) -> Iterator[Finding]:
    for index, notes in lessons:
        goal, tried, learned, outcome = (
            clip(dialogue.text(notes.get(key, "")), 600) for key in ("goal", "tried", "learned", "outcome")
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
            source=dialogue.source(index, "agent-claimed", learned),
            gist=learned,
        )


def from_native(dialogue: Dialogue) -> Iterator[Finding]:
    """Never a rule: a summary is the model's account, even where it reports the user's words."""
    for compaction in dialogue.history.compactions:
        if compaction.cut_id:
            continue
        index = min(compaction.before_step, len(dialogue.steps)) - 1
        summary = dialogue.text(compaction.summary.rpartition("</analysis>")[2])
        found = [
            Finding(
                label=label,
                title=item.lead if prose.length(item.lead) > 30 else prose.headline(item.text),
                statement=item.text,
                source=dialogue.source(index, "model-summarised", quote, compaction.at),
            )
            for label, item, quote in _items(summary)
            if _is_worth_keeping(label, item.text) and not _is_overtaken(dialogue, index, label, item.text)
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
            said: Iterable[str] = (sentence for part in (first, *rest) for sentence in prose.sentences(part.text))
            said = takewhile(lambda sentence: not _CONVERSATION.match(sentence), said)
            text = " ".join(s + "." * (s[-1].isalnum() or s[-1] in "`)") for s in said if not _CREDIT.search(s))
            lead = re.sub(r" \([^)]*\)$", "", first.lead)
            label = "fix" if label == "fact" and _CURE.search(fold(text)) and _ROOT_CAUSE.match(fold(text)) else label
            label = "dead-end" if _REFUTED.search(fold(text)) and prose.anchors(text) else label
            yield label, prose.Passage(re.sub(r" \((?:PR|[Ii]ssue) #\d+\)", "", text), lead=lead), first.text


def _is_overtaken(dialogue: Dialogue, index: int, label: Label, text: str) -> bool:
    """A summary is written in the middle of the work. A cure outlasts later edits, unless they add what was missing."""
    if label == "dead-end" or _ROOT_CAUSE.match(fold(text)):
        return False
    if label != "fix":
        return dialogue.has_overtaken(index, prose.anchors(text))
    missing = prose.anchors(text[: absence.start()]) if (absence := _ABSENCE.search(text)) else set()
    return any(name in change.added for change in dialogue.changes if change.index > index for name in missing)


def _is_worth_keeping(label: Label, text: str) -> bool:
    words = prose.words_only(text)
    if not 50 <= prose.length(text) <= _MAX_STATEMENT_CHARS:
        return False
    if label == "dead-end" or _ROOT_CAUSE.match(words):
        return label == "dead-end" or bool(prose.anchors(text))
    if _TRIVIAL.search(words):
        return False
    if label == "fix":
        return bool(
            (prose.anchors(text) or prose.length(text) >= 150)
            and _CURE.search(words)
            and (prose.DEFECT.search(fold(text)) or _SYMPTOM.search(text))
        )
    # How things stood in the middle of the work is seldom how they stand now.
    return label == "question" or (label == "decision" and prose.gives_cause(words))
