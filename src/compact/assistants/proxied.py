"""The proxy's own transcripts, which give any agent the ledger, recall and the wiki. They hold no header.

A file is one session: a `Head`, then each opening and step once, linked by seals, and an `Exchange` for each call.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compact.assistants import CLIENTS, adapter_named
from compact.assistants.base import Adapter, Caller, Cursor, Header, Scan
from compact.assistants.jsonl import Records
from compact.errors import CompactError
from compact.history.sessions import PROXIED, Call, Session, message_key
from compact.history.speech import Speech, merged
from compact.history.steps import History, Message, Step
from compact.history.usage import Seconds
from compact.locations import state_dir

FORMAT_VERSION = 1

SESSION_HEADER = "X-Compact-Session"
"""With this any agent can name its session."""


class Head(Struct, frozen=True, tag="compact-proxy"):
    version: int
    session: Session


class Opening(Struct, frozen=True, tag="opening"):
    seal: str
    messages: tuple[Message, ...]


class Link(Struct, frozen=True, tag="step"):
    seal: str
    parent_seal: str
    step: Step


class Exchange(Struct, frozen=True, tag="call"):
    seal: str
    """Of the request. Empty for a call beside the conversation, such as the client's own compaction."""
    call: Call
    reply: str = ""
    """The answer's text. A later request repeats it, unless it was the last."""
    cut_id: str = ""
    """The cut that the request carried."""
    is_measured: bool = True
    """Whether its usage tells the size of the request."""
    seconds: Seconds | None = None


class Seal(Struct, frozen=True, tag="step"):
    """A `Link` whose text is skipped."""

    seal: str


Record = Head | Opening | Link | Exchange

OUTLINE = msgspec.json.Decoder(Head | Opening | Seal | Exchange)
_RECORD = msgspec.json.Decoder(Record)


def folder() -> Path:
    return state_dir() / PROXIED


def transcript_path(session_id: str) -> Path:
    return folder() / f"{quote(session_id, safe='@')}.jsonl"


def answered(step: Step, exchange: Exchange) -> Step:
    """The step with what is known of the call that made it."""
    call = exchange.call
    usage = call.usage if exchange.is_measured else None
    return replace(step, at=call.at, model=call.model, provider=call.provider, usage=usage, seconds=exchange.seconds)


def ledger_key(key: str) -> str:
    """The proxy joins even a long message id to its request id."""
    return message_key(*key.split(":", 1)) if ":" in key else key


class Proxied(Adapter):
    name = PROXIED
    title = "Proxy"

    @cached_property
    def speech(self) -> Speech:  # type: ignore[override]
        """It takes every adapter, which a hook has no time to import."""
        return merged([adapter_named(name).speech for name in CLIENTS])

    def roots(self) -> list[Path]:
        return [folder()]

    def is_transcript(self, path: str) -> bool:
        return path.endswith(".jsonl")

    def recognises(self, head: bytes) -> bool:
        return b'"type":"compact-proxy"' in head[:64]

    def caller(self, header: Header, id_in: Header) -> Caller | None:
        session = id_in(SESSION_HEADER) or id_in("X-Session-Id")
        return Caller(Session(PROXIED, session, "")) if session else None

    def is_aside(self, steps: Sequence[Step], offers_tools: bool) -> bool:
        """An agent that is not known may have no tools at all."""
        return False

    def scan(self, path: Path, cursor: Cursor) -> Scan:
        records, calls = Records(path, OUTLINE, cursor), []
        session = msgspec.json.decode(records.state, type=Session) if records.state else None
        for record in records:
            if isinstance(record, Head):
                session = record.session if record.version == FORMAT_VERSION else None
            elif session and isinstance(record, Exchange):
                calls.append(replace(record.call, key=ledger_key(record.call.key)))
        scan = Scan(records.cursor(msgspec.json.encode(session) if session else b""), calls=calls)
        if session:
            active_at = max((call.at for call in calls), default=session.active_at)
            # A known assistant's session keeps the path of its own transcript.
            own_path = str(path) if session.assistant == PROXIED else ""
            scan.sessions.append(replace(session, path=own_path, active_at=active_at))
        scan.skipped_lines, scan.from_start = records.skipped_lines, records.from_start
        return scan

    def read(self, session: Session, *, every_branch: bool = False) -> History:
        tree = _Tree(Path(session.path or transcript_path(session.id)))
        history = tree.branch(session, tree.newest_seal)
        if not every_branch:
            return history
        steps = {step.id: step for step in (*map(tree.step, tree.links.values()), *history.steps)}
        return replace(history, steps=tuple(steps.values()))


def history_through(session: Session, step_id: str = "") -> History:
    """The newest branch that holds this step, in the proxy's transcript of any assistant's session."""
    tree = _Tree(transcript_path(session.id))
    holding: set[str] = set()
    seal = tree.newest_seal
    for link in tree.links.values():
        if link.step.id == step_id or link.parent_seal in holding:
            holding.add(seal := link.seal)
    return tree.branch(session, seal)


class _Tree:
    def __init__(self, path: Path) -> None:
        self.openings: dict[str, tuple[Message, ...]] = {}
        self.links: dict[str, Link] = {}
        self.exchanges: dict[str, Exchange] = {}
        self.newest_seal = ""
        try:
            for record in Records(path, _RECORD):
                self._take(record)
        except OSError as error:
            raise CompactError(f"Cannot read the proxy's transcript {path}: {error.strerror}.") from error

    def _take(self, record: Record) -> None:
        if isinstance(record, Head):
            if record.version != FORMAT_VERSION:
                raise CompactError("A newer version of compact wrote this transcript. Upgrade to read it.")
            return
        if isinstance(record, Opening):
            self.openings[record.seal] = record.messages
        elif isinstance(record, Link):
            self.links.setdefault(record.seal, record)
        else:
            self.exchanges[record.seal] = record
        # A request without steps, such as one for a title, does not take the place of a conversation.
        if record.seal in self.links or (record.seal and not self.links):
            self.newest_seal = record.seal

    def step(self, link: Link) -> Step:
        exchange = self.exchanges.get(link.parent_seal)
        return answered(link.step, exchange) if exchange else link.step

    def branch(self, session: Session, seal: str) -> History:
        steps = []
        if seal and (last := self.exchanges.get(seal)):
            steps.append(answered(Step(last.call.key, last.reply), last))
        while seal in self.links and len(steps) <= len(self.links):
            steps.append(self.step(self.links[seal]))
            seal = self.links[seal].parent_seal
        return History(session, self.openings.get(seal, ()), tuple(reversed(steps)))


ADAPTER = Proxied()
