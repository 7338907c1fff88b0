import pytest

from tests.rigs.anthropic import Provider, bash, text, thinking
from tests.rigs.openai import OpenAI
from tests.rigs.scripted import run


@pytest.fixture
def anthropic():
    """Thinks, and calls a tool, whatever it is asked but for a summary."""

    def answer(request):
        if request.asks_for_notes:
            return [text("<notes>THE-NOTES</notes>")]
        return [thinking(f"Thought {len(provider.requests)}."), bash("make test")]

    with Provider() as provider:
        provider.answer = answer
        yield provider


@pytest.fixture
def openai():
    with OpenAI() as provider:
        provider.otherwise = lambda request: run("make test")
        yield provider


@pytest.fixture(params=["anthropic", "chat", "responses"])
def dialect(request):
    return request.param


@pytest.fixture
def provider(dialect, request):
    return request.getfixturevalue("anthropic" if dialect == "anthropic" else "openai")
