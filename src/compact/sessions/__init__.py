"""Keeps the ledger up to date with the transcripts, and finds a session by what the user typed."""
