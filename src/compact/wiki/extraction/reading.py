"""One session while it is read for findings."""

import re
from collections.abc import Iterator

from compact.history.steps import History, Message
from compact.wiki.findings import Evidence, Source, iso_date
from compact.wiki.markup import safe

OPENING = -1
"""The index that stands for what came before the first step."""
_MAX_TEXT_CHARS = 60_000
_HOME = re.compile(r"(?<![\w.])/(?:Users|home)/[^/\s]+(?=/)")


class Reading:
    def __init__(self, history: History) -> None:
        self.history, self.steps = history, history.steps
        cwd = history.session.cwd.rstrip("/")
        self._project = re.compile(rf"(?<![\w.]){re.escape(cwd)}(/|(?![\w.-]))") if cwd else None

    def text(self, original: str) -> str:
        """Redacted, and with paths that mean the same on another machine."""
        text = safe(original[:_MAX_TEXT_CHARS].replace("\r\n", "\n"))
        if self._project:
            text = self._project.sub(lambda found: "" if found[1] else ".", text)
        return _HOME.sub("~", text)

    def source(self, index: int, evidence: Evidence, quote: str, at: float = 0) -> Source:
        session = self.history.session
        step = self.steps[index] if 0 <= index < len(self.steps) else None
        first_call_at = self.steps[0].at if self.steps else 0
        return Source(
            evidence=evidence,
            date=iso_date(at or (step.at if step else first_call_at) or session.active_at),
            assistant=session.assistant,
            session=session.id,
            step=index + 1,
            step_id=step.id if step else "",
            branch=session.branch,
            quote=quote,
        )

    def user_messages(self) -> Iterator[tuple[int, Message]]:
        """What a person typed, with the index of the step that it follows."""
        if not self.history.session.parent_id:
            for index, messages in enumerate([self.history.opening, *(step.after for step in self.steps)], OPENING):
                yield from ((index, message) for message in messages if message.origin == "user")
