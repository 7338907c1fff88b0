"""Frozen types, legal cut positions and token estimates. No I/O."""
