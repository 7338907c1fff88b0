"""Cuts a coding assistant's context when that pays. Nothing is imported here, because hooks start often."""

__version__ = "0.1.0"
