"""Prompts typed while a turn ran. Older clients pass them to the model, but record them only in their queue's log."""

from collections.abc import Iterator, Sequence

from compact.assistants.claude.records import Attachment, Record
from compact.assistants.claude.speech import messages_of, texts_and_images


def unrecorded_prompts(records: Sequence[Record]) -> Iterator[tuple[int, Record, str]]:
    """For each: the index of its line, the record that a newer client would have written, and the uuid it follows."""
    waiting: list[int] = []
    for index, record in enumerate(records):
        if record.operation == "enqueue":
            is_typed = any(said.origin == "user" for said in messages_of(_as_attachment(record), 0))
            waiting += [index] if is_typed and not _text(record.content).startswith("/") else []
        elif record.operation:
            # `remove` hands all typed prompts to the running turn. The others start a turn, or return one to be edited.
            named = [queued for queued in waiting if record.content in (None, records[queued].content)]
            for queued in named[:1] if record.operation == "dequeue" else named:
                waiting.remove(queued)
                is_absorbed = record.operation == "remove" and record.reason in (None, "absorbed_mid_turn")
                if is_absorbed and (follows := _place(records, queued, index)):
                    yield queued, _as_attachment(records[queued]), follows


def _place(records: Sequence[Record], queued: int, removed: int) -> str:
    """The last record before the next call, or nothing if the prompt has a record. That may be written a call late."""
    prompt, follows = _text(records[queued].content), ""
    before = next((index for index in range(removed, -1, -1) if records[index].call_id), 0)
    calls = {records[before].call_id}
    for index in range(min(before, queued), len(records)):
        record = records[index]
        if index > removed and record.call_id and not record.is_sidechain:
            calls.add(record.call_id)
        if len(calls) > 2:
            break
        said = _text(record.attachment.prompt) if record.attachment else record.text
        if index > queued and not record.call_id and said == prompt and (record.attachment or prompt):
            return ""
        if len(calls) == 1 and record.type in ("user", "assistant") and not record.is_sidechain:
            follows = record.uuid or follows
    return follows


def _as_attachment(enqueued: Record) -> Record:
    return Record("attachment", timestamp=enqueued.timestamp, attachment=Attachment("queued_command", enqueued.content))


def _text(content: object) -> str:
    return "\n".join(texts_and_images(content)[0])
