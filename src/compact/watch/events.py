"""What the watcher tells whoever displays it."""

from typing import Literal

from msgspec import Struct

from compact.history.sessions import Session


class Loading(Struct, frozen=True):
    """The first pass over the transcripts has got this far. Their sessions are in the ledger."""

    done_bytes: int
    total_bytes: int


class Loaded(Struct, frozen=True):
    """The first pass is over; from here on the watcher follows."""


class Changed(Struct, frozen=True):
    """The ledger has news of these sessions."""

    sessions: list[Session]


class Liveness(Struct, frozen=True):
    live: frozenset[tuple[str, str]]
    """The id and assistant of each session that is open in a client or, where that cannot be told, still warm."""


class Notice(Struct, frozen=True):
    kind: Literal["cut", "no cut", "learned", "warning"]
    text: str
    session: Session | None = None


Event = Loading | Loaded | Changed | Liveness | Notice
