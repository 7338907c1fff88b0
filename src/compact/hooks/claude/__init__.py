"""The Claude Code plugin: its files, what it asks of Python, and its installation."""

FIRST_LIVE_VERSION = "2.1.347"
"""Earlier clients take a plugin's compaction, but lose it at the next resume. register.js has the same number."""

TOO_OLD = f"Cuts inside a session need Claude Code {FIRST_LIVE_VERSION} or later. This one is cut when a session ends."
