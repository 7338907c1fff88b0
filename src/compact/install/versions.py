"""Which versions a plugin works with. Hooks import this, so it stays light."""

from pathlib import Path

from compact.locations import heard_file

FIRST_LIVE_VERSION = "2.1.347"
"""Earlier Claude Code takes a plugin's compaction, but loses it at the next resume. register.js has the same number."""
TOO_OLD = f"Cuts inside a session need Claude Code {FIRST_LIVE_VERSION} or later. This one is cut when a session ends."
WITHHELD = (
    "Claude Code withholds the plugin's hooks, as it does on Team and Enterprise plans and on managed machines. "
    "So nothing is cut inside a session, and recall asks for permission. "
    "Cuts at a session's end, `compact run -- claude`, the wiki and the reports remain."
)


def is_too_old(version: str) -> bool:
    return bool(version) and [*map(int, version.split("."))] < [*map(int, FIRST_LIVE_VERSION.split("."))]


def withheld_file() -> Path:
    """It exists if the plugin's hooks did not run in the newest session of a client that is new enough."""
    return heard_file("claude").with_name("claude-withheld")
