"""Follows transcripts, finds boundaries, and takes a cut through its life."""
