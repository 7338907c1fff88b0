"""How a conversation is sent, and the record of that which a restart reads back.

Thinking is bound to the prefix that it was made under. So a layout holds from the request that it was made for,
known by its seal, for every request that continues that one. A rewind finds the layout of its own time, a fork
inherits its parent's, and a request that branches off changes nothing for the others.
"""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compact.assistants.base import Cursor
from compact.assistants.jsonl import Records
from compact.history.cuts import Cut
from compact.locations import state_dir
from compact.policies import every_guidance
from compact.proxy.journals import append_records
from compact.wire.conversations import Conversation
from compact.wire.splice import UNTOUCHED, Layout

FORMAT_VERSION = 1

_log = logging.getLogger(__name__)


class _Change(Struct, frozen=True):
    version: int
    seal: str
    newest_id: str
    layout: Layout


_CHANGE = msgspec.json.Decoder(_Change)


def layouts_folder() -> Path:
    return state_dir() / "layouts"


class Layouts:
    """Of all conversations that share their first step. Without a path, nothing is stored."""

    def __init__(self, path: Path | None) -> None:
        self.lock = threading.RLock()
        """Held from finding a layout to storing the next."""
        self._path, self._cursor = path, Cursor()
        self._by_seal: dict[str, Layout] = {}
        self._by_step: dict[str, Layout] = {}

    def current(self, conversation: Conversation, model: str) -> Layout:
        is_damaged = self._catch_up()
        if is_damaged and conversation.seals[-1] not in self._by_seal:
            _log.warning("A stored cut could not be read. Earlier thinking is left out.")
            found = next(self.along(conversation), UNTOUCHED)
            return self._keep(conversation, found.with_cut(found.cut, len(conversation.steps), model))
        # The user may add to a message that has not been answered, for example after interrupting.
        if conversation.seals[-1] not in self._by_seal and (layout := self._by_step.get(conversation.steps[-1].id)):
            return self._keep(conversation, layout)
        return next(self.along(conversation), UNTOUCHED)

    def along(self, conversation: Conversation) -> Iterator[Layout]:
        """Those that this conversation has had, newest first."""
        return (self._by_seal[seal] for seal in reversed(conversation.seals) if seal in self._by_seal)

    def cuts(self) -> list[Cut]:
        return [layout.cut for layout in self._by_seal.values() if layout.cut]

    def change(self, conversation: Conversation, layout: Layout) -> None:
        """Raises if it cannot be stored, and the layout must then not be sent."""
        change = _Change(FORMAT_VERSION, conversation.seals[-1], conversation.steps[-1].id, layout)
        with self.lock:
            if self._path:
                append_records(self._path, [change])
            self._take(change)

    def _keep(self, conversation: Conversation, layout: Layout) -> Layout:
        """For a layout that is the only valid one, stored or not."""
        try:
            self.change(conversation, layout)
        except Exception:
            _log.exception("A cut could not be stored.")
            self._take(_Change(FORMAT_VERSION, conversation.seals[-1], conversation.steps[-1].id, layout))
        return layout

    def _take(self, change: _Change) -> None:
        layout = change.layout
        if layout.reminders and not layout.reminder:
            # The first release had one reminder, and did not store its text.
            layout = replace(layout, reminder=every_guidance()[0].reminder)
        self._by_seal[change.seal] = self._by_step[change.newest_id] = layout

    def _catch_up(self) -> bool:
        """Reads what this or another proxy has stored. True if the last of it cannot be read."""
        if self._path is None or not os.path.isfile(self._path):  # noqa: PTH113 - Path's raises if it may not look
            return False
        with suppress(OSError):
            os.utime(self._path)  # Retention counts from the last use.
        try:
            size = self._path.stat().st_size
            if size == self._cursor.offset:
                return False
            changes, end = Records(self._path, _CHANGE, self._cursor), 0
            for change in changes:
                if change.version == FORMAT_VERSION:
                    self._take(change)
                    end = changes.offset + len(changes.line)
            self._cursor = changes.cursor()
        except OSError:
            return True
        return end < size
