import pytest

from compact.install.claude import INSTALLER
from compact.install.receipts import install
from tests.hooks.sessions import wait_for_workers
from tests.rigs.anthropic import Provider
from tests.rigs.claude import Claude


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def bare_claude(provider, home):
    yield Claude(provider)
    wait_for_workers(home)


@pytest.fixture
def claude(bare_claude):
    """With the plugin installed."""
    install(INSTALLER, INSTALLER.changes())
    return bare_claude
