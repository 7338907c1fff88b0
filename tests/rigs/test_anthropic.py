"""Other tests rest on the provider's refusals and bills, so those are checked here."""

import pytest

from compact.selftest.provider.anthropic_rules import refusal, signature
from tests.rigs.anthropic import text
from tests.rigs.anthropic_cache import PromptCache

CALL = {"type": "tool_use", "id": "a", "name": "Bash", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
LONG = text("x" * 7_000)


def body(*contents):
    messages = [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(contents)]
    return {"model": "m", "max_tokens": 1, "messages": messages}


def marked(block):
    return block | {"cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    ("request_body", "words"),
    [
        (body("Go.", [CALL], "No result."), "without `tool_result`"),
        (body("Go.", [CALL], [text("First."), RESULT]), "without `tool_result`"),
        (body("Go.", "Fine.", [RESULT]), "unexpected `tool_use_id`"),
        (body("Go.", [CALL], [RESULT], [CALL], [RESULT]), "unique"),
        (body([text(" ")]), "non-whitespace"),
        (body([text("Go.") | {"ours": 1}]), "Extra inputs"),
        (body([marked(LONG)] * 5), "maximum of 4"),
    ],
)
def test_a_malformed_request_is_refused(request_body, words):
    assert words in refusal(request_body)


def test_thinking_is_bound_to_its_prefix_but_not_to_breakpoints():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": signature(body("Go."), "Hm.")}
    assert refusal(body([marked(text("Go."))], [thought, CALL], [RESULT])) is None
    assert "different conversation" in refusal(body("Go on.", [thought, CALL], [RESULT]))
    assert refusal(body("Go on.", [CALL], [RESULT])) is None


@pytest.mark.parametrize(
    ("added", "seconds", "is_hit"), [(1, 299, True), (1, 301, False), (19, 0, True), (20, 0, False)]
)
def test_an_entry_is_found_within_its_lifetime_and_twenty_positions(added, seconds, is_hit):
    cache = PromptCache()
    written = cache.usage(body([marked(LONG)]), 0)["cache_creation_input_tokens"]
    later = body([LONG, *[text("More.")] * (added - 1), marked(text("Last."))])
    assert cache.usage(later, seconds)["cache_read_input_tokens"] == written * is_hit
    assert written > 0


def test_nothing_is_cached_between_breakpoints():
    cache = PromptCache()
    cache.usage(body([LONG, marked(text("One."))]), 0)
    assert cache.usage(body([LONG, marked(text("Two."))]), 0)["cache_read_input_tokens"] == 0
