"""The `[wiki]` table of the config."""

import time
from typing import Annotated

from msgspec import Meta, Struct


class WikiSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    dir: str = ""
    """A folder inside the project, relative to its top. Unset, the wiki lives in our state."""
    learn: bool = True
    """Whether sessions add findings."""
    conversations: bool = True
    """Whether each session's dialogue is kept, redacted, to be searched."""
    conversation_days: Annotated[int, Meta(ge=0, le=36_500)] = 0
    """How long a conversation is kept after its last call. Zero is for ever."""
    share_conversations: bool = False
    """Whether they go into git. Only the user's own config can switch this on."""
    hints: bool = True
    """Whether an agent whose command fails is told of an earlier fix for that error."""
    distil: bool = True
    """Whether the summariser, if one is chosen, reads sessions for further findings."""
    brief: bool = True
    """Whether a session starts with a brief from the wiki."""


def oldest_kept(settings: WikiSettings) -> str:
    """The date before which a conversation is deleted, or nothing."""
    oldest = time.gmtime(max(time.time() - settings.conversation_days * 86_400, 0))
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", oldest) if settings.conversation_days else ""
