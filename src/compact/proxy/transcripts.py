"""Writes the proxy's own transcripts, and deletes what has not been used for long."""

import threading
import time
from pathlib import Path

from msgspec.structs import replace

from compact.assistants import proxied
from compact.assistants.jsonl import Records
from compact.assistants.proxied import Exchange, Head, Link, Opening
from compact.history.sessions import PROXIED, Session
from compact.proxy.journals import append_records
from compact.proxy.layouts import layouts_folder
from compact.sessions.intake import Source, catch_up
from compact.wire.conversations import Conversation
from compact.workspace import Workspace

_DAY_SECONDS = 86_400


class Transcript:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.exchanges: dict[str, Exchange] = {}
        """By the seal of their request."""
        self._path, self._lock = proxied.transcript_path(session.id), threading.Lock()
        self._seals: set[str] = set()
        if self._path.is_file():
            for record in Records(self._path, proxied.OUTLINE):
                if isinstance(record, Exchange):
                    self._take(record)
                elif not isinstance(record, Head):
                    self._seals.add(record.seal)

    def add(self, conversation: Conversation | None, exchange: Exchange | None = None) -> None:
        """Appends whatever of them is new, with one write."""
        if exchange:
            self._take(exchange)
        with self._lock:
            is_new = not (self._path.exists() and self._path.stat().st_size)
            if is_new:
                self._seals.clear()
            head = [Head(proxied.FORMAT_VERSION, self.session)] if is_new else []
            links = self._new_links(conversation) if conversation else []
            append_records(self._path, [*head, *links, *([exchange] if exchange else [])])
            self._seals.update(link.seal for link in links)

    def _take(self, exchange: Exchange) -> None:
        self.exchanges[exchange.seal] = replace(exchange, reply="")

    def _new_links(self, conversation: Conversation) -> list[Opening | Link]:
        seals = conversation.seals
        return [
            Link(seal, seals[index - 1], conversation.steps[index - 1])
            if index
            else Opening(seal, conversation.opening)
            for index, seal in enumerate(seals)
            if seal not in self._seals
        ]


def delete_unused(workspace: Workspace) -> None:
    """Transcripts and layouts past `proxy.keep_days`. The ledger keeps their calls and cuts."""
    oldest = time.time() - workspace.config.proxy.keep_days * _DAY_SECONDS
    transcripts, layouts = _older(proxied.folder(), oldest), _older(layouts_folder(), oldest)
    catch_up(workspace, [Source(PROXIED, str(path)) for path in transcripts])
    for path in transcripts + layouts:
        path.unlink(missing_ok=True)


def _older(folder: Path, time_limit: float) -> list[Path]:
    return [path for path in folder.glob("*.jsonl") if path.stat().st_mtime < time_limit]
