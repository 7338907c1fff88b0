"""The one way from a policy's decision to a consumed cut. `pipeline.py` shows all of it."""
