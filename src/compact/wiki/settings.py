"""The `[wiki]` table of the config."""

from msgspec import Struct


class WikiSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    dir: str = ""
    """A folder inside the project, relative to its top. Unset, the wiki lives in our state."""
    learn: bool = True
    """Whether sessions add findings."""
    distil: bool = True
    """Whether the summariser, if one is chosen, reads sessions for further findings."""
    brief: bool = True
    """Whether a session starts with a brief from the wiki."""
