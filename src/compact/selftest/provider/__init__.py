"""Scripted model providers on loopback, for `doctor --self-test` and for the tests.

They refuse what the real ones are documented to refuse, and prove nothing beyond that.
"""
