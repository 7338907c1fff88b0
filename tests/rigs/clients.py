"""Finds the pinned assistants that `make test` installs."""

import os
from pathlib import Path

import pytest

CLIENTS = Path(__file__).resolve().parents[2] / os.environ.get("COMPACT_TEST_CLIENTS", ".clients")
is_quick_run = False


def installed(pattern):
    """The file under `.clients` that matches. Without it the test skips, except in CI."""
    if is_quick_run:
        pytest.skip("--quick starts no real assistant")
    found = next(iter(sorted(CLIENTS.glob(pattern))), None)
    if found is None:
        reason = f"{pattern} is not installed: `make clients` does that, and needs npm"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found
