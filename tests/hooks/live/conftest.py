import pytest

from tests.rigs.openai import OpenAI
from tests.rigs.plugged import Hermes, OpenCode, Pi


@pytest.fixture
def provider():
    with OpenAI() as provider:
        yield provider


@pytest.fixture(params=[OpenCode, Pi, Hermes], ids=lambda kind: kind.name)
def client(request, provider):
    """A real client with our plugin installed."""
    return request.param(provider).with_plugin()
