"""Gemini CLI's extension: its hooks, and what installs it."""
