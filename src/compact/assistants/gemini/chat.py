"""Replays a chat's operations, keeping each message once and as first written.

When the client compacts or masks its history, it writes what it keeps again under new ids, and removes the old ones.
Those copies are matched to their originals here.
"""

from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec import Struct

from compact.assistants.gemini.records import (
    FORMAT_VERSION,
    SUMMARY_REPLY,
    Json,
    Note,
    current_file,
    objects_in,
    read_document,
    text_of,
)
from compact.assistants.jsonl import Records, unix_seconds
from compact.history.sessions import Session

_JSON = msgspec.json.Decoder(Json)


class Entry(Struct):
    position: int
    message: Json


class Replacement(Struct):
    """From `position` on, the context is `lead` and then the messages from `kept_position`."""

    position: int
    kept_position: int
    lead: list[Json]
    summary: str
    at: float
    cut_id: str = ""
    is_loaded: bool = True
    """False until a client has read our cut from the file."""


class Chat:
    """With `every_branch`, also the messages that a rewind has dropped."""

    def __init__(self, session: Session, *, every_branch: bool = False) -> None:
        self.session, self.path, self._every_branch = session, current_file(Path(session.path)), every_branch
        self.entries: dict[str, Entry] = {}
        self.replacements: list[Replacement] = []
        """Oldest first, without those that were undone."""
        self.has_header = False
        self.unknown_operation = ""
        self.written = 0
        """The position of the next message."""
        self._listed: set[str] = set()
        """The ids of what a resume would send."""
        self._originals: dict[str, str] = {}
        """For the id of each copy or summary, that of its original or nothing."""

        self.size = self.path.stat().st_size
        is_document = self.path.suffix == ".json"
        for line in filter(None, [read_document(self.path, _JSON)]) if is_document else Records(self.path, _JSON):
            self._take(line)

    def messages(self, first: int = 0) -> list[Json]:
        return [entry.message for entry in self.entries.values() if entry.position >= first]

    def is_in_force(self, replacement: Replacement) -> bool:
        """A client that was open during our append goes on without the cut, until the next resume."""
        return replacement.is_loaded or replacement.position == self.written

    def _take(self, line: Json) -> None:
        match line:
            case {"compactCli": note, "$set": {"messages": list(messages)}}:
                self._take_ours(note, objects_in(messages), unix_seconds(line.get("timestamp")))
            case {"$rewindTo": str(message_id)}:
                self._rewind(message_id)
            case {"$patch": dict(patch)}:
                self._remove({part["text"] for part in objects_in(patch.get("removeIds")) if "text" in part})
            case {"id": str()}:
                self._add(line)
            case {"$set": {"messages": list(messages)}}:
                for message in objects_in(messages):
                    self._add(message, replaces=False)
                self._remove(self._listed.difference(str(message.get("id")) for message in objects_in(messages)))
            case {"$set": {"sessionId": _}}:
                for replacement in self.replacements:
                    if not replacement.is_loaded:
                        replacement.is_loaded, replacement.position = True, self.written
            case {"sessionId": _}:
                self.has_header = True
                for message in objects_in(line.get("messages")):
                    self._add(message)
            case _:
                self.unknown_operation = next((key for key in line if key != "$set"), self.unknown_operation)

    def _add(self, message: Json, replaces: bool = True) -> None:
        message_id = str(message.get("id"))
        if message.get("type") not in ("user", "gemini") or message_id in self._originals:
            return
        if message_id not in self.entries:
            self.entries[message_id] = Entry(self.written, message)
            self._listed.add(message_id)
            self.written += 1
        elif replaces:
            self.entries[message_id].message = message

    def _take_ours(self, raw_note: object, messages: list[Json], at: float) -> None:
        try:
            note = msgspec.convert(raw_note, Note)
        except ValueError:
            note = Note(0)
        if note.version != FORMAT_VERSION:
            self.unknown_operation = "compactCli"
            return
        self._listed = {str(message.get("id")) for message in messages if not is_placeholder(message)}
        self.replacements = [r for r in self.replacements if self.is_in_force(r)]
        if note.undoes:
            self.replacements = [r for r in self.replacements if r.cut_id != note.undoes]
        if kept := self.entries.get(note.first_kept):
            lead = list(takewhile(lambda message: message.get("id") != note.first_kept, messages))
            blocks = [part for m in lead if m.get("id") == blocks_id(note.cut) for part in objects_in(m.get("content"))]
            summary = "\n\n".join(map(text_of, blocks))
            self.replacements.append(Replacement(self.written, kept.position, lead, summary, at, note.cut, False))
            self._originals[blocks_id(note.cut)] = ""

    def _rewind(self, message_id: str) -> None:
        if self._every_branch:
            return
        target = self.entries.get(self._originals.get(message_id, message_id))
        end = target.position if target else 0
        self.entries = {key: entry for key, entry in self.entries.items() if entry.position < end}
        self.replacements = [r for r in self.replacements if r.kept_position <= end and target]

    def _remove(self, ids: set[str]) -> None:
        ids &= self._listed
        self._listed -= ids
        removed = [key for key in {self._originals.get(i, i) for i in ids} if key in self.entries]
        if not removed:
            return
        later = self.messages(1 + max(self.entries[key].position for key in removed))
        replies = [message for message in later if message["type"] == "gemini"]
        if replies and not any(reply.get("model") or reply.get("tokens") for reply in replies):
            self._take_rewrite(later)
        elif not self._every_branch:
            for key in removed:
                del self.entries[key]

    def _take_rewrite(self, rewrite: list[Json]) -> None:
        for message in rewrite:
            self._originals[str(message["id"])] = ""
            self.entries.pop(str(message["id"]))
        reply = next(index for index, message in enumerate(rewrite) if message["type"] == "gemini")
        lead = rewrite[: reply + 1] if reply and text_of(rewrite[reply].get("content")) == SUMMARY_REPLY else []
        kept_position, copies = self.written, rewrite[len(lead) :]
        for original in reversed(self.entries.values()):
            if copies and copies[-1]["type"] == original.message["type"]:
                self._originals[str(copies.pop()["id"])], kept_position = str(original.message["id"]), original.position
        summary = text_of(lead[-2].get("content")) if lead else ""
        if lead and all(summary != earlier.summary for earlier in self.replacements):
            at = unix_seconds(lead[-1].get("timestamp"))
            self.replacements.append(Replacement(self.written, kept_position, lead, summary, at))


def blocks_id(cut_id: str) -> str:
    return f"compact-{cut_id}"


def is_placeholder(message: Json) -> bool:
    return message.get("type") == "user" and not message.get("content")
