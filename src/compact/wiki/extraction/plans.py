"""Plans that the user approved, and that were then worked on."""

import re
from collections.abc import Iterator

from compact.wiki.extraction import prose
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import OPENING, Dialogue
from compact.wiki.findings import Finding
from compact.wiki.words import fold

_MAX_CHARS = 700
_APPROVED_PLAN = "Implement the following plan:"
_PROBLEM = cue("^(?:context|problem|motivation|background|背景)$")
_WHY_HEADING = cue(f"{_PROBLEM.pattern} | ^(?:overview|goal|solution|approach|目标)$")


def findings(dialogue: Dialogue) -> Iterator[Finding]:
    plans = [
        (index, str(call.input.get("plan", "")))
        for index, call in dialogue.calls
        if call.name == "ExitPlanMode" and call.result and not call.result.is_error
    ]
    if (request := dialogue.history.first_request) and request.text.startswith(_APPROVED_PLAN):
        plans.append((OPENING, request.text))
    for index, plan in plans:
        text = dialogue.text(plan)
        title = re.search(r"(?m)^#{1,2} (?:Plan: )?(.+)", text)
        why = [passage for passage in prose.passages(text) if _WHY_HEADING.search(fold(passage.heading))][:3]
        statement = prose.joined([passage for passage in why if len(passage.text) <= _MAX_CHARS and not passage.depth])
        says_why = prose.REASON.search(fold(statement)) or any(_PROBLEM.search(fold(part.heading)) for part in why)
        is_whole = prose.length(statement) >= 110 and statement.startswith(why[0].text)
        if title and says_why and is_whole and dialogue.changes_in(index, len(dialogue.steps)):
            source = dialogue.source(index, "agent-claimed", title[0].lstrip("# "))
            yield Finding(
                label="decision", title=title[1], statement=f"From the approved plan: {statement}", source=source
            )
