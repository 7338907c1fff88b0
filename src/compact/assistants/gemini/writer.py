"""Cuts and undoes by appending one line that sets the whole list of messages. Torn, the line does nothing."""

from compact.assistants.gemini.chat import Chat, blocks_id
from compact.assistants.gemini.reader import read_history
from compact.assistants.gemini.records import FORMAT_VERSION, Json, Note, objects_in, request_in, text_of
from compact.assistants.jsonl import append, timestamp_now
from compact.errors import CannotCut
from compact.history.cuts import Cut
from compact.history.pictures import kept_pictures, kind_and_data


def append_cut(chat: Chat, cut: Cut) -> None:
    _require_known_format(chat)
    history = read_history(chat)
    if not history.steps or history.steps[-1].id != cut.newest_id or cut.first_kept_id not in history.positions:
        raise CannotCut("The session went on while the cut was being prepared. Try again.")
    if any(compaction.cut_id == cut.id for compaction in history.compactions):
        raise CannotCut("This cut has been made already.")
    tail = chat.messages(chat.entries[cut.first_kept_id].position)
    earlier = chat.messages()[: -len(tail)]
    head = _up_to_first_request(earlier)
    images = filter(None, map(kind_and_data, kept_pictures(cut, history.opening, history.steps)))
    content: list[Json] = [{"text": block} for block in cut.blocks]
    content += [{"inlineData": {"mimeType": kind, "data": data}} for kind, data in images]
    blocks = {"id": blocks_id(cut.id), "timestamp": timestamp_now(), "type": "user", "content": content}
    # If a client that is still open rewinds to an id that is not in the list, the next resume drops everything.
    placeholders = [_placeholder(message) for message in earlier[len(head) :] if _is_request(message)]
    _append_list(chat, [*head, blocks, *placeholders, *tail], Note(FORMAT_VERSION, cut.id, cut.first_kept_id))


def append_undo(chat: Chat, cut_id: str) -> None:
    _require_known_format(chat)
    if not chat.replacements or chat.replacements[-1].cut_id != cut_id:
        raise CannotCut("That cut is no longer in force: the session was compacted or rewound after it.")
    before = next(filter(chat.is_in_force, reversed(chat.replacements[:-1])), None)
    messages = [*before.lead, *chat.messages(before.kept_position)] if before else chat.messages()
    _append_list(chat, messages, Note(FORMAT_VERSION, undoes=cut_id))


def _up_to_first_request(messages: list[Json]) -> list[Json]:
    for index, message in enumerate(messages):
        if message["type"] == "gemini":
            return messages[:index]
        if _is_request(message):
            return [*messages[:index], _sendable(message)]
    return messages


def _sendable(request: Json) -> Json:
    """A resume leaves out a message that starts like a command or with a hook's text, whatever else it holds."""
    if not text_of(request.get("content")).lstrip().startswith(("/", "?", "<hook_context>")):
        return request
    return request | {"content": [{"text": "First request:\n"}, *objects_in(request.get("content"))]}


def _is_request(message: Json) -> bool:
    return message["type"] == "user" and bool(request_in(message.get("content")))


def _placeholder(message: Json) -> Json:
    """The client neither sends nor shows it."""
    return {"id": message["id"], "timestamp": message.get("timestamp"), "type": "user", "content": ""}


def _require_known_format(chat: Chat) -> None:
    if chat.path.suffix == ".json":
        raise CannotCut(
            "This session is one JSON document, which cannot be appended to. "
            "Resume it once in a current Gemini CLI, which turns it into a log."
        )
    if not chat.has_header or chat.unknown_operation:
        reason = f"holds the operation {chat.unknown_operation!r}" if chat.has_header else "has no header"
        raise CannotCut(f"This Gemini CLI transcript {reason}. That format is not known, so it is only observed.")


def _append_list(chat: Chat, messages: list[Json], note: Note) -> None:
    append(chat.path, [{"$set": {"messages": messages}, "compactCli": note, "timestamp": timestamp_now()}], chat.size)
