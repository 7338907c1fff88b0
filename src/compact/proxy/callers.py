"""What the headers of known assistants say about a request."""

import re
from collections.abc import Mapping

from msgspec import Struct

from compact.assistants.claude.records import subagent_id
from compact.history.refs import digest
from compact.history.sessions import PROXIED, Session

SESSION_HEADER = "X-Compact-Session"
"""With this any agent can name its session."""

_PLAIN_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_CODEX_REQUEST_KIND = re.compile(r'"request_kind": ?"(\w+)"')


class Caller(Struct, frozen=True):
    session: Session | None = None
    """Under the id that the assistant's own transcript has. None if no header names one."""
    is_aside: bool = False
    """The request is no turn of the conversation."""


def caller_of(headers: Mapping[str, str]) -> Caller:
    def id_in(name: str) -> str:
        value = headers.get(name, "").strip()
        return value if not value or _PLAIN_ID.fullmatch(value) else digest(value)

    if session := id_in("X-Claude-Code-Session-Id"):
        if agent := id_in("X-Claude-Code-Agent-Id"):
            return Caller(Session("claude", subagent_id(agent, session), "", session))
        return Caller(Session("claude", session, ""))
    if thread := id_in("Thread-Id"):
        kind = _CODEX_REQUEST_KIND.search(headers.get("X-Codex-Turn-Metadata", ""))
        session_of_thread = Session("codex", thread, "", id_in("X-Codex-Parent-Thread-Id"))
        return Caller(session_of_thread, is_aside=kind is not None and kind[1] != "turn")
    if session := id_in("X-Opencode-Session-Id"):
        return Caller(Session("opencode", session, "", id_in("X-Parent-Session-Id")))
    if session := id_in(SESSION_HEADER) or id_in("X-Session-Id"):
        return Caller(Session(PROXIED, session, ""))
    return Caller()
