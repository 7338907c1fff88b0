"""What a client's own text in the user's role holds, whichever assistant sent it and by whichever route we read it.

Only kinds that are recognised here outlast a cut. The rest describes a passing state, such as plan mode, and would
mislead if it were repeated later.
"""

import re
from collections.abc import Iterator

import msgspec

from compact.history.steps import Attached, Message

BRIEF_OPENING = "Notes from earlier work on this project, kept in its compact wiki."

_REMINDER = r"\s*(?:<system-reminder>\s*)?"
_ATTACHED = re.compile(
    _REMINDER + r"(?:(?:Called|Result of calling) the \w+ tool|The user selected the |<ide_selection>|<file name="
    r"|--- Content from referenced files|<mcp-resource |<bash-(?:input|stdout|stderr)>|<user_shell_command>|Ran `)"
)
_SKILL = re.compile(
    r'\s*(?:<skill name="|\[IMPORTANT: The user has invoked the "?|Base directory for this skill: .*[/\\])([\w.:-]+)'
)
_TASK_RESULT = re.compile(r"<result>(.*)</result>", re.DOTALL)
_FROM_AN_AGENT = re.compile(r"<((?:teammate|agent|cross-session)-message)\b[^>]*>(.*?)</\1>", re.DOTALL)
_NOTIFICATION = re.compile(r"\s*<subagent_notification>(.*)</subagent_notification>", re.DOTALL)
_LEAD_CHARS = 400
"""A client may put a few sentences of its own before the tag."""


def is_attached(message: Message) -> bool:
    """A file, a selection or a command's output that the user sent along with a request."""
    return message.origin == "harness" and (isinstance(message, Attached) or bool(_ATTACHED.match(message.text)))


def is_brief(message: Message) -> bool:
    return message.origin == "harness" and BRIEF_OPENING in message.text[:_LEAD_CHARS]


def is_reminder(message: Message) -> bool:
    return message.text.lstrip().startswith(("<system-reminder>", "[Request interrupted"))


def without_reminders(result: str) -> str:
    """For a model that takes no system messages, a client appends its reminders to a tool's result."""
    is_reminded = result.rstrip().endswith("</system-reminder>")
    return result.partition("\n<system-reminder>\n")[0].rstrip() if is_reminded else result


def skill_named_in(message: Message) -> str:
    """The name of the skill whose text this is, or nothing."""
    found = _SKILL.match(message.text) if message.origin == "harness" else None
    return found[1] if found else ""


def reports_in(message: Message) -> Iterator[str]:
    """What other agents say in it, without the client's frame and its signals, such as that one is idle."""
    text, lead = message.text, message.text[:_LEAD_CHARS]
    if message.origin != "harness" or is_attached(message):
        return
    if "<task-notification>" in lead:
        yield from _TASK_RESULT.findall(text)
    elif "-message" in lead:
        yield from (body for _, body in _FROM_AN_AGENT.findall(text) if not body.lstrip().startswith('{"type"'))
    elif notification := _NOTIFICATION.match(text):
        yield from reports_in_json(notification[1])
    elif text.startswith("[ASYNC DELEGATION"):
        yield text


def reports_in_json(text: str) -> list[str]:
    """Codex and Hermes put each agent's last words under a key, at a depth that depends on the tool."""
    try:
        pending, reports = [msgspec.json.decode(text.encode(errors="replace"))], []
    except (ValueError, RecursionError):
        return []
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            reports += [said for key in ("completed", "errored", "summary") if isinstance(said := value.get(key), str)]
        if isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
    return reports
