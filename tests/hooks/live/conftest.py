import pytest

from tests.hooks.sessions import wait_for_workers
from tests.rigs.openai import OpenAI
from tests.rigs.plugged import Hermes, OpenCode, Pi


@pytest.fixture
def provider(home):
    with OpenAI() as provider:
        yield provider
    wait_for_workers(home)


@pytest.fixture(params=[OpenCode, Pi, Hermes], ids=lambda kind: kind.name)
def client(request, provider):
    """A real client with our plugin installed."""
    return request.param(provider).with_plugin()
