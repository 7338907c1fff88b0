"""Tells answers apart where a gateway gives them all one id. The lines of one answer also share their id."""

from msgspec import Struct

from compact.assistants.claude.records import COPY_SUFFIX, ApiMessage, Record
from compact.history.sessions import UNIQUE_ID_CHARS


class Part(Struct, frozen=True, gc=False):
    """What one line says of its answer."""

    request_id: str | None
    prompt_tokens: int
    is_streaming: bool


def is_next_answer(message_id: str, before: Part, after: Part) -> bool:
    """For two lines with one id and a user's line between them, which may be a result that came during the stream."""
    if before.request_id and after.request_id and before.request_id != after.request_id:
        return before.prompt_tokens != after.prompt_tokens or len(message_id) < UNIQUE_ID_CHARS
    if len(message_id) >= UNIQUE_ID_CHARS and before.is_streaming:
        return False
    return before.prompt_tokens not in (0, after.prompt_tokens)


class AnswerNames:
    """Gives each later answer with a used id an id of its own, as the records are read in order."""

    def __init__(self) -> None:
        self._user_lines = 0
        self._newest: dict[str, tuple[str, Part, int]] = {}
        self._by_time: dict[tuple[str, str], str] = {}

    def rename(self, record: Record) -> None:
        self._user_lines += record.type == "user"
        message = record.message
        if not (record.call_id and isinstance(message, ApiMessage) and message.id) or COPY_SUFFIX in message.id:
            return
        prompt = message.usage.usage().prompt_tokens if message.usage else 0
        written, part = message.id, Part(record.request_id, prompt, message.stop_reason is None)
        if not prompt and (original := self._by_time.get((written, str(record.timestamp)))):
            # A plugin's compaction copies a line with its time and without its usage.
            message.id = original
            return
        name, before, user_lines = self._newest.get(written, (written, part, self._user_lines))
        if user_lines != self._user_lines and is_next_answer(written, before, part):
            name = f"{written}#{(record.uuid or '')[:8]}"
        message.id = self._by_time[written, str(record.timestamp)] = name
        self._newest[written] = name, part, self._user_lines
