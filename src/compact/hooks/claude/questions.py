"""What register.js sends with each of its events."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from compact.assistants.claude.records import subagent_id
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.history.situation import Moment
from compact.history.usage import Usage
from compact.hooks.entry import Payload

LEDGER_WAIT_SECONDS = 1
"""The agent may be waiting too."""


class ReplyUsage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0

    def as_usage(self) -> Usage:
        return Usage(*astuple(self))


class ModelReply(Struct, frozen=True):
    """Of a model call that the client made for us."""

    model: str = ""
    text: str = ""
    reason: str = ""
    """Why there is no text."""
    error: str = ""
    usage: ReplyUsage | None = None
    was_stopped: bool = False
    """By the plugin, because the run had ended."""


class Question(Struct, frozen=True):
    session_id: str
    transcript_path: str
    cwd: str
    window_tokens: int = 0
    agent_id: str = ""
    """Set if it is about a subagent. The id and the transcript above are still the main conversation's."""
    newest_row: str = ""
    moment: Moment = "mid_turn"
    trigger: Literal["", "manual", "auto", "plugin"] = ""
    """Set when the client is compacting of its own accord."""
    notes_chars: int = 0
    cut_id: str = ""
    why: str = ""
    reply: ModelReply = ModelReply()
    forked: ModelReply = ModelReply()
    """To the summary's request as one more turn of the conversation. If that gave no notes, `reply` was asked for."""
    command: str = ""
    query: str = ""
    can_reload: bool = False
    model: str = ""
    """Of the next call."""
    last_model: str = ""
    """Empty until this process has made a call."""

    @property
    def session(self) -> Session:
        main = Session("claude", self.session_id, self.transcript_path, cwd=self.cwd, window_tokens=self.window_tokens)
        return _subagent(main, self.agent_id) if self.agent_id else main


def _subagent(main: Session, agent_id: str) -> Session:
    """A workflow's agents are in a folder further down. The file may not have been written yet."""
    folder, name = Path(main.path).with_suffix("") / "subagents", f"agent-{agent_id}.jsonl"
    path = next(folder.rglob(name), folder / name)
    return replace(main, id=subagent_id(agent_id, main.id), path=str(path), parent_id=main.id)


def question_in(payload: Payload) -> Question:
    try:
        return msgspec.convert(payload, Question)
    except msgspec.ValidationError as error:
        raise CompactError(f"The input is not what the plugin sends: {error}. Run: compact install claude") from error
