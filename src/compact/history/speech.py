"""Who wrote the text that travels in the user's role.

Each adapter declares one `Speech`, and every route asks that one. A client's own fields come first: where they say
that the program wrote a text, it is not asked at all, and where they say that a person did, only frames are taken off.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from compact.history.cuts import HANDOFF_OPENING, requests_in
from compact.history.steps import CommandText, Message, Origin, ToolCall

Piece = tuple[Origin, str]

_MOST_FRAMES = 50
"""In a row. Looking for each may read the whole text, so after these the rest counts as the client's."""


def tagged(names: str) -> str:
    """A pattern for one such element. Its text may imitate a closing tag, so one that no tag opened is inside."""
    opening, closing = rf"<(?:{names})(?: [^<>]*)?>", rf"</(?:{names})>"
    return rf"\s*{opening}.*?{closing}(?!(?>.*?(?={opening}|{closing}))</)"


REMINDER = rf"(?!<system-reminder>\nThe user sent (?:a new|the following) message){tagged('system-reminder')}"
"""Several clients use this tag, also around what was typed while a turn ran."""

_APP_FRAMES = (
    tagged("system[_-]instruction|in-app-browser-context"),
    r"\s*(?:Conversation info|Sender) \(untrusted metadata\):\n```json\n.*?\n```",
)
"""What programs that drive an assistant put before a request. They do so with any assistant."""


class Speech(Struct, frozen=True):
    """What one client writes in the user's role. Patterns match from the start of a text, and `.` matches any line."""

    frames: tuple[str, ...] = ()
    """What it puts before typed text."""
    notices: tuple[str, ...] = ()
    """What it says by itself. Whatever goes on after a match, a person wrote."""
    phrases: tuple[str, ...] = ()
    """Notices that a person could type as well. They count only when the caller is known to be this client."""
    carriers: tuple[str, ...] = ()
    """Notices that bring a tool's images, for an API that takes none in a result."""
    trailers: tuple[str, ...] = ()
    """Typed text, then as a group the gap before what it adds at the end."""
    envelopes: tuple[Callable[[str], Sequence[Piece] | None], ...] = ()
    """Each opens a text that has a person's or an agent's words inside it, and gives None for any other."""
    replies: tuple[Callable[[ToolCall], Iterable[str]], ...] = ()
    """Each finds words of the user's in a result, such as an answer, where no tool could have written them."""
    unsure: tuple[str, ...] = ()
    """Wording that announces the user's words where a tool could write the same. Only the transcript can tell."""
    commands: tuple[str, ...] = ()
    """A slash command. The next text of the same message is what it stands for."""
    standing: tuple[str, ...] = ()
    """Instructions that it gives only once, in the user's role. They outlast a cut."""
    author: Origin = "user"
    """Of all other text. In a subagent's session it is the parent."""

    def messages(
        self, texts: Iterable[str], images: Sequence[str] = (), at: float = 0, *, is_typed: bool = False
    ) -> list[Message]:
        """For the texts of one message: what the client wrote, then the request. `is_typed` if its fields say so."""
        said: list[Message] = []
        typed, expansions = list[str](), list[Message]()
        for before, text in pairwise(["", *texts]):
            if _match(self.commands, before, 0):
                expansions.append(CommandText("harness", text, at=at))
                continue
            pieces = [piece for piece in self._pieces(text, is_typed) if piece[1].strip()]
            said += (Message(origin, words, at=at) for origin, words in pieces if origin != "user")
            typed += (words for origin, words in pieces if origin == "user")
        if images and not typed and said and _match(self.carriers, said[-1].text, 0):
            return [*said[:-1], Message("harness", said[-1].text, len(images), at, tuple(images))]
        request = [Message(self.author, "\n".join(typed), len(images), at, tuple(images))] if typed or images else []
        return [*said, *request, *expansions]

    def answers(self, calls: Iterable[ToolCall], at: float = 0) -> list[Message]:
        """What the user typed that the client sends as the results of these calls."""
        found = (words for call in calls if call.result for reply in self.replies for words in reply(call))
        return [Message("user", words, at=at) for words in dict.fromkeys(found) if words.strip()]

    def is_standing(self, text: str) -> bool:
        return _match(self.standing, text, 0) is not None

    def is_notice(self, text: str) -> bool:
        return _match(self._notices, text, 0) is not None

    def of_subagent(self, is_subagent: object = True) -> "Speech":
        return replace(self, author="agent") if is_subagent else self

    @property
    def _notices(self) -> tuple[str, ...]:
        return *self.notices, *self.carriers, *self.phrases

    def _pieces(self, text: str, is_typed: bool) -> Iterator[Piece]:
        own = (*_APP_FRAMES, *self.frames, *(() if is_typed else (*self.standing, *self._notices)))
        start = 0
        for count in range(_MOST_FRAMES + 1):
            if not (found := _match(own if count < _MOST_FRAMES else (".*",), text, start)):
                break
            yield "harness", found[0]
            start = (_match((r"\n+",), text, found.end()) or found).end()
        text = text[start:]
        if opened := next(filter(None, (envelope(text) for envelope in (_handoff, *self.envelopes))), None):
            yield from opened
            return
        trailer = _match(self.trailers, text, 0)
        end, rest = trailer.span(1) if trailer else (len(text), len(text))
        yield "user", text[:end]
        yield "harness", text[rest:]


def merged(speeches: Sequence[Speech]) -> Speech:
    """For a caller that may be any of these clients, or none of them."""
    shared = ("frames", "notices", "carriers", "trailers", "envelopes", "replies", "commands", "standing")
    fields: dict[str, Any] = {name: tuple(x for speech in speeches for x in getattr(speech, name)) for name in shared}
    return Speech(**fields)


def numbered_answers(answers: Iterable[object]) -> str:
    return "\n".join(f"Answer to question {number}: {answer}" for number, answer in enumerate(answers, 1) if answer)


def without_questions(answers: str, questions: Any) -> str:
    """The questions are the model's words, so each is named by its number."""
    for number, question in enumerate(questions if isinstance(questions, list) else (), 1):
        if isinstance(question, dict):
            answers = answers.replace(f'"{question.get("question")}"=', f"Answer to question {number}: ", 1)
    return answers


def _handoff(text: str) -> list[Piece] | None:
    """It is sent as a prompt, but only its tagged parts are the user's."""
    if not text.startswith(HANDOFF_OPENING):
        return None
    words = "\n\n".join(requests_in(text))
    return [("harness", text), ("user", words)] if words else [("agent", text)]


def _match(patterns: Iterable[str], text: str, start: int) -> re.Match[str] | None:
    return next(filter(None, (_compiled(pattern).match(text, start) for pattern in patterns)), None)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL)
