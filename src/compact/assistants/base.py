"""What an adapter does: find, read, tell who spoke, append a cut, and tell a live session from an ended one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from compact.assistants.launches import Launch
from compact.errors import CannotCut
from compact.history.cuts import Cut
from compact.history.limits import Limit
from compact.history.prompts import PromptPart
from compact.history.sessions import Call, NativeCompaction, Session
from compact.history.speech import Speech
from compact.history.steps import History, Step


class Cursor(Struct, frozen=True, array_like=True):
    """How far a file has been read. The ledger stores it."""

    offset: int = 0
    seal: str = ""
    """A hash of bytes before the offset, by which a replaced file is noticed."""
    state: bytes = b""
    """Whatever else the adapter needs to go on from here."""


class Scan(Struct):
    """What was new since a cursor. Giving the same call or compaction again does no harm."""

    cursor: Cursor
    sessions: list[Session] = []
    """Each session that gained anything."""
    calls: list[Call] = []
    compactions: list[NativeCompaction] = []
    skipped_lines: int = 0
    from_start: bool = False
    """The whole file was read, so `skipped_lines` replaces the earlier count."""
    limits: list[Limit] = []


class Caller(Struct, frozen=True):
    """Who sent a request to the proxy."""

    session: Session | None = None
    """Under the id that the assistant's own transcript has. None if no header names one."""
    is_aside: bool = False
    """The request is no turn of the conversation."""


Header = Callable[[str], str]


class Adapter(ABC):
    name: str
    title: str
    speech: Speech
    """Tells who spoke, on every route."""

    cuts_at_boundaries = False
    """Whether `append_cut` works. Its transcript then shows each cut, in `History.compactions`."""

    cuts_live = False
    """It has a plugin that cuts while the session runs."""

    recall_tool = ""
    """What that plugin's recall tool is called in this client. The agent may use it without asking."""

    shell_variable = ""
    """An environment variable that it sets for the commands which its agent runs."""

    continues_for_summaries = False
    """Its plugin can have a summary written as one more turn of the conversation, which is read from the cache."""

    min_calls_between_cuts = 0
    """Within one turn, on the live route."""

    programs: tuple[str, ...] = ()
    """The commands that start it, if `compact run` needs `upstream` and `redirected` to point it at the proxy."""

    keeps_missed_cuts = False
    """An append that an open client went on without still takes effect at the next resume."""

    stores_live_cuts = False
    """The client writes a plugin's cut into its transcript, and keeps it there until the plugin takes it back."""

    keeps_response_ids = False
    """Its transcripts hold the provider's id of each call, so a call that the proxy saw needs no matching by size."""

    @abstractmethod
    def roots(self) -> list[Path]:
        """The folders that hold its transcripts, by the present environment. They need not exist."""

    @abstractmethod
    def is_transcript(self, path: str) -> bool:
        """Whether a file under a root is one, by its name alone."""

    @abstractmethod
    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes (up to 256 KB) is in its format, wherever the file lies."""

    @abstractmethod
    def scan(self, path: Path, cursor: Cursor) -> Scan:
        """The quick pass that feeds the ledger. It may run in another process."""

    @abstractmethod
    def read(self, session: Session, *, every_branch: bool = False) -> History:
        """The branch that a resume would continue; or every step ever made, in the order written."""

    def find(self) -> Iterator[str]:
        """Linked folders come last, and only if they lead somewhere new, so that a file has one name."""
        roots = [str(root) for root in self.roots()]
        tops, walked = roots.copy(), list[str]()
        for top in tops:
            real = os.path.realpath(top) + os.sep
            leads_back = top not in roots and any(other.startswith(real) for other in walked)
            if leads_back or real.startswith(tuple(walked)):
                continue
            walked.append(real)
            for folder, folders, names in os.walk(top):
                yield from filter(self.is_transcript, (f"{folder}{os.sep}{name}" for name in names))
                tops += filter(os.path.islink, (f"{folder}{os.sep}{name}" for name in folders))

    def transcript_of(self, session_id: str) -> Path | None:
        """Where the client is writing the session that it has named to the proxy."""
        return None

    def caller(self, header: Header, id_in: Header) -> Caller | None:
        """If a request's headers show that this client sent it. `id_in` gives a header's value as a safe id."""
        return None

    def is_aside(self, steps: Sequence[Step], offers_tools: bool) -> bool:
        """Whether the client made this request beside the conversation, such as for a title."""
        return not steps and not offers_tools

    def is_open(self, session: Session) -> bool | None:
        """Whether a client has the session loaded, and so would not see an append. None if nothing tells."""
        return None

    def idle_compaction_tokens(self, session: Session) -> int | None:
        """From what size the client summarises by itself in a pause, before the hour's cache expires."""
        return None

    def upstream(self, program: Sequence[str], arguments: Sequence[str]) -> str:
        """Where this command would send its requests."""
        raise NotImplementedError

    def redirected(self, program: Sequence[str], arguments: Sequence[str], upstream: str, proxy: str) -> Launch:
        raise NotImplementedError

    def prompt_parts(self, session: Session) -> list[PromptPart]:
        """As far as its transcript records them."""
        return []

    def session_of_tool_call(self, meta: Mapping[str, object]) -> str:
        """The id of the session that calls our MCP server, if the call's `_meta` shows that it is one of these."""
        return ""

    def session_of_process(self) -> str:
        """The id of the session that started this process, if its environment shows that it is one of these."""
        return ""

    def append_cut(self, session: Session, cut: Cut) -> None:
        """One append, after which a resume sends the cut.

        Raises `CannotCut` if the format is unknown, the session is open, or its newest step is not `cut.newest_id`.
        """
        raise CannotCut(f"{self.title} sessions are cut as they run, after `compact install {self.name}`.")

    def append_undo(self, session: Session, cut_id: str) -> None:
        """One append, after which a resume sends what it did before that cut, and every step made since."""
        raise CannotCut(f"{self.title} transcripts hold no cuts.")

    def error_since(self, session: Session, cut_id: str) -> str:
        """How the newest call since that cut failed, with the HTTP status first if it is known. Else nothing."""
        return ""

    def mend(self, session: Session) -> bool:
        """If our last append was torn and a resume would take up the part, restores what was there before it."""
        return False


def refuse_subagent(session: Session) -> None:
    if session.parent_id:
        raise CannotCut("This is a subagent's session, which ends with its task. Cut its parent instead.")
