"""What a cut keeps of a dropped message in the user's role of Anthropic Messages: the client's state.

A deferred tool is loaded only while a result refers to it. Claude Code tells of its mode, folder and rules once, in a
reminder beside a result or at its end. What came in a result stays in one, since a tool could have written it.
"""

import re

from compact.history.speech import Speech
from compact.wire.bodies import Item
from compact.wire.dialects.base import parts_of

_REMINDER = re.compile(
    r"^<system-reminder>\n(?:(?!^<system-reminder>$).)*?\n</system-reminder>$", re.DOTALL | re.MULTILINE
)
_DROPPED = "[This call is shown again for what follows. Its result was dropped.]"


def lasting_parts(item: Item, speech: Speech) -> list[Item]:
    """Results first, as in the message."""
    kept: list[Item] = []
    for part in parts_of(item):
        if part["type"] == "tool_result":
            inner = parts_of(part)
            content = [{"type": "tool_reference", "tool_name": p["tool_name"]} for p in inner if "tool_name" in p]
            if not content and (texts := [text for p in inner for text in _reminders(p, speech)]):
                content = [{"type": "text", "text": "\n\n".join([_DROPPED, *texts])}]
            kept += [{"type": "tool_result", "tool_use_id": part["tool_use_id"], "content": content}] * bool(content)
        elif speech.is_standing(part.get("text") or ""):
            kept += [{"type": "text", "text": text} for text in _reminders(part, speech)]
    return kept


def _reminders(part: Item, speech: Speech) -> list[str]:
    text = part.get("text") or ""
    return list(filter(speech.is_standing, _REMINDER.findall(text))) if "</system-reminder>" in text else []
