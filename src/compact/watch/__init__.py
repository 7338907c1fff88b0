"""Follows the transcripts, and cuts sessions at their boundaries."""
