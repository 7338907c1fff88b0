"""Runs an agent through a project's release transition under each policy, and scores it with the hidden tests."""
