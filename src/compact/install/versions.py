"""Which versions a plugin works with. Hooks import this, so it stays light."""

FIRST_LIVE_VERSION = "2.1.347"
"""Earlier Claude Code takes a plugin's compaction, but loses it at the next resume. register.js has the same number."""
TOO_OLD = f"Cuts inside a session need Claude Code {FIRST_LIVE_VERSION} or later. This one is cut when a session ends."
