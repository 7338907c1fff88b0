"""The Claude Code plugin: its files, what it asks of Python, and its installation."""
