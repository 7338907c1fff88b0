"""Writes the proxy's own transcripts, and deletes what has not been used for long."""

import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from compact.assistants import proxied
from compact.assistants.jsonl import Records
from compact.assistants.proxied import Exchange, Head, Link, Opening, Record
from compact.engine.intake import Source, catch_up
from compact.engine.state import Engine
from compact.files import owner_only, private_dir
from compact.history.sessions import PROXIED, Session
from compact.proxy.conversations import Conversation
from compact.proxy.layouts import layouts_folder

_DAY_SECONDS = 86_400
_ENCODER = msgspec.json.Encoder()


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
            private_dir(self._path.parent)
            with open(self._path, "a+b", opener=owner_only) as file:
                size = file.seek(0, os.SEEK_END)
                if not size:
                    self._seals.clear()
                links = self._new_links(conversation) if conversation else []
                records: Sequence[Record] = [
                    *([] if size else [Head(proxied.FORMAT_VERSION, self.session)]),
                    *links,
                    *([exchange] if exchange else []),
                ]
                file.seek(max(size - 1, 0))
                is_torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * is_torn + _ENCODER.encode_lines(records))
            self._seals.update(link.seal for link in links)

    def _take(self, exchange: Exchange) -> None:
        self.exchanges[exchange.seal] = msgspec.structs.replace(exchange, reply="")

    def _new_links(self, conversation: Conversation) -> list[Opening | Link]:
        seals = conversation.seals
        return [
            Link(seal, seals[index - 1], conversation.steps[index - 1])
            if index
            else Opening(seal, conversation.opening)
            for index, seal in enumerate(seals)
            if seal not in self._seals
        ]


def delete_unused(engine: Engine) -> None:
    """Transcripts and layouts past `proxy.keep_days`. The ledger keeps their calls and cuts."""
    oldest = time.time() - engine.config.proxy.keep_days * _DAY_SECONDS
    transcripts, layouts = _older(proxied.folder(), oldest), _older(layouts_folder(), oldest)
    catch_up(engine, [Source(PROXIED, str(path)) for path in transcripts])
    for path in transcripts + layouts:
        path.unlink(missing_ok=True)


def _older(folder: Path, time_limit: float) -> list[Path]:
    return [path for path in folder.glob("*.jsonl") if path.stat().st_mtime < time_limit]
