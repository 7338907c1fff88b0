"""The instructions that the agent is following: skills, and what slash commands stand for."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from compact.history.accesses import Read, accesses
from compact.history.notices import is_attached, is_brief, is_reminder, reports_in, skill_named_in
from compact.history.steps import CommandText, History, Message, Step
from compact.history.tools import command_of, kind_of, paths_of
from compact.policies.blocks import inline
from compact.policies.quotes import OPENING, Quote
from compact.policies.requests import Request

_TURNS_IN_USE = 3
_OLDER_SKILLS_CHARS = 12_000
_REMINDER_CHARS = 300
_RECEIPT_CHARS = 120
"""A result this short only says that the skill's text follows as a message."""
_SKILL_FILE = re.compile(r"[/\\]\.[\w-]+[/\\](?:.*[/\\])?([^/\\]+)[/\\]SKILL\.md$")
"""Installed skills lie under a hidden folder. Any other such file is the project's own work."""


def skills(history: History, requests: Sequence[Request]) -> list[Quote]:
    """Each skill as last loaded.

    Those of the first request and of the last three turns stay whole. An agent that reads a skill's file by itself
    does so again in each turn that needs it. Older ones stay whole as far as a small budget goes.
    """
    # A reply to a question, or a word put in while the agent works, does not start another piece of work.
    turns = sorted({r.position for r in requests if r.position != OPENING and not history.steps[r.position].calls})
    # Nor does a turn that is only talk, as when a skill has the agent ask one question after another.
    working = [start for start, end in pairwise(turns) if end - start > 1] + turns[-1:]
    since = working[-_TURNS_IN_USE] if len(working) >= _TURNS_IN_USE else OPENING
    loaded = [
        (name, quote, True) for name, quote in _in_messages(history, OPENING, "", history.after_first_request, "")
    ]
    for index, step in enumerate(history.steps):
        loaded += ((name, quote, not turns or index > turns[-1]) for name, quote in _read_in(history, index, step))
        loaded += ((name, quote, index >= since) for name, quote in _called_in(history, index, step))
    chosen, lines, room_chars = list[Quote](), dict[str, set[str]](), _OLDER_SKILLS_CHARS
    for name, quote, is_in_use in reversed(loaded):
        if name in lines:
            # Loaded again with other arguments, or read in several parts.
            other = "\n".join(line for line in quote.text.split("\n") if line not in lines[name])
            other = quote.text if 2 * len(other) > len(quote.text) else other
            if is_in_use and other:
                label = f"Further lines of the skill {name}, from step {history.number_of(quote.position)}"
                chosen.append(Quote(quote.position, label, other, quote.step_id, quote.source or quote.text))
        elif is_in_use or len(quote.text) <= room_chars:
            room_chars -= 0 if is_in_use else len(quote.text)
            chosen.append(quote)
        else:
            chosen.append(replace(quote, max_chars=_REMINDER_CHARS))
        lines.setdefault(name, set()).update(quote.text.split("\n"))
    return chosen[::-1]


def _called_in(history: History, index: int, step: Step) -> Iterator[tuple[str, Quote]]:
    called = ""
    for call in step.calls:
        if call.result and not call.result.is_error and kind_of(call) == "skill":
            called = inline(str(call.input.get("skill") or call.input.get("name") or call.input.get("command")), 80)
            if len(call.result.text) > _RECEIPT_CHARS or not step.after:
                yield called, Quote(index, _label(history, index, called), call.result.text, step.id)
    yield from _in_messages(history, index, step.id, step.after, called)


def _read_in(history: History, index: int, step: Step) -> Iterator[tuple[str, Quote]]:
    for call in step.calls:
        if call.result and "SKILL.md" in "".join((*paths_of(call), command_of(call))):
            for access in accesses(call, history.session.cwd):
                if isinstance(access, Read) and (found := _SKILL_FILE.search(access.path)):
                    name, text = inline(found[1], 80), "\n".join(access.lines)
                    yield name, Quote(index, _label(history, index, name), text, step.id, call.result.text)


def _in_messages(
    history: History, position: int, step_id: str, messages: Sequence[Message], called: str
) -> Iterator[tuple[str, Quote]]:
    """`called` is the skill that the step asked for. Its text comes before any request that follows."""
    request = history.first_request if position == OPENING else None
    for message in messages:
        if message.origin != "harness":
            request, called = message, ""
        elif isinstance(message, CommandText):
            name = inline(request.text.partition(" ")[0], 80) if request else ""
            label = f"The user's command {name} stands for these instructions, which came from a file and hold for it"
            yield name.lstrip("/"), Quote(position, label, message.text, step_id)
        elif name := skill_named_in(message) or (called if called and not _is_other_notice(message) else ""):
            yield name, Quote(position, _label(history, position, name), message.text, step_id)


def _is_other_notice(message: Message) -> bool:
    return is_reminder(message) or is_attached(message) or is_brief(message) or _is_from_an_agent(message)


def _is_from_an_agent(message: Message) -> bool:
    return any(reports_in(message)) or message.text.startswith(("<task-notification", "<teammate-message"))


def _label(history: History, position: int, name: str) -> str:
    when = "with the first request" if position == OPENING else f"at step {history.number_of(position)}"
    return f"The skill {name}, loaded {when}. Its instructions came from a file, and hold for the work that they cover"
