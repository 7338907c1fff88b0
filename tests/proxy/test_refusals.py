"""Providers that demand more than ours, and that refuse a cut in words of their own."""

import pytest

from compact.history.providers import thinking_rule
from compact.wire.refusals import refusal_in
from tests.proxy.test_cutting import CLIFF, accepted, cut_states
from tests.rigs.proxy import Agent, Proxy, compact, count_cuts, cut_in
from tests.rigs.scripted import Rejected


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        ("claude-opus-5-5", "bound"),
        ("us.anthropic.claude-fable-5-2-v1:0", "bound"),
        ("openai/gpt-5.6", "bound"),
        ("o3", "bound"),
        ("deepseek-v4-pro", "required"),
        ("moonshotai/Kimi-K3.1", "required"),
        ("gpt-oss-120b", "free"),
        ("qwen3-coder", "free"),
    ],
)
def test_the_rule_for_thinking_goes_by_the_model_in_any_spelling(model, rule):
    assert thinking_rule(model) == rule


@pytest.mark.parametrize(
    "words",
    [
        '{"type": "request_too_large"}',
        "decoded body exceeds 4194304 bytes",
        "Input length 300000 exceeds the maximum allowed input length of 262,144 tokens.",
        "prompt token count of 140000 exceeds the limit of 128000",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
        "Range of input length should be [1, 258048]",
        "prompt has 9,000 tokens, but the configured context size is 8,192 tokens",
        "Prompt exceeds max length",
        "token limit exceeded",
    ],
)
def test_an_overflow_is_known_in_each_providers_words(words):
    assert refusal_in(400, words) == "overflow"


def test_throttling_is_no_refusal():
    assert refusal_in(400, "ThrottlingException: Too many tokens, please wait before trying again.") is None


def test_a_cut_refused_in_any_words_is_taken_back_and_that_model_is_not_cut_again(anthropic):
    anthropic.refuse = lambda request: cut_in(request) and "Computer says no."
    with Proxy(anthropic.url, *CLIFF) as proxy:
        Agent(proxy.url).work(24)
    # Once with our breakpoint, and once without.
    assert len(anthropic.rejected) == 2 and count_cuts(accepted(anthropic)) == 0
    assert cut_states() == ["abandoned"]
    assert proxy.said.count("Computer says no.") == 1

    with proxy:
        Agent(proxy.url).work(12)
        assert len(anthropic.rejected) == 2
        anthropic.refuse = lambda request: None
        Agent(proxy.url, model="claude-sonnet-5-5").work(12)
        assert cut_in(anthropic.requests[-1])
        assert "claude-opus-5-5 will be tried again" in compact("unpause")
        Agent(proxy.url).work(12)
        assert cut_in(anthropic.requests[-1])


@pytest.mark.parametrize(
    ("statuses", "words", "is_blamed"),
    [
        ([403], "Blocked by the gateway's filter.", True),
        ([500], "Jinja Exception: No user query found in messages.", True),
        ([529, 400], "Computer says no.", True),
        ([500], "Internal error.", False),
    ],
)
def test_a_refused_cut_does_not_end_the_turn_whatever_the_status(anthropic, statuses, words, is_blamed):
    respond, left = anthropic.respond, list(statuses)

    def refusing(path, headers, raw):
        if b"[compact cut " in raw:
            return left.pop(0) if len(left) > 1 else left[0], {"error": {"message": words}}
        return respond(path, headers, raw)

    anthropic.respond = refusing
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url)
        send = agent.send
        agent.send = lambda: answer if (answer := send())[0] < 500 else send()
        agent.work(14)
    assert cut_states() == ["abandoned"] and (words in proxy.said) == is_blamed


def test_an_error_that_the_uncut_request_gets_too_is_not_blamed_on_the_cut(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url)
        anthropic.refuse = lambda request: (cut_in(request) or anthropic.rejected) and "max_tokens is not allowed."
        with pytest.raises(AssertionError, match="max_tokens"):
            agent.work(14)
        anthropic.refuse = lambda request: None
        agent.work(12)
    assert cut_in(anthropic.requests[-1]) and "refused" not in proxy.said


@pytest.mark.parametrize(("headers", "rejections"), [({}, 1), ({"ChatGPT-Account-Id": "1"}, 0)])
def test_a_backend_without_breakpoints_gets_its_cuts_all_the_same(openai, headers, rejections):
    def check(request):
        if b"prompt_cache_breakpoint" in request.raw:
            raise Rejected("prompt_cache_breakpoint is not supported on this model")

    openai.check = check
    with Proxy(openai.url, *CLIFF) as proxy:
        Agent(proxy.url, "responses", headers, model="gpt-5.6").work(22)
    assert len(openai.rejections) == rejections and count_cuts(accepted(openai)) >= 2
    assert set(cut_states()) == {"consumed"}


def test_a_chat_model_that_wants_its_reasoning_gets_it_with_every_answer(openai):
    def check(request):
        if any(item["role"] == "assistant" and not item.get("reasoning_content") for item in request.items):
            raise Rejected("The `reasoning_content` in the thinking mode must be passed back to the API.")

    openai.check = check
    with Proxy(openai.url, *CLIFF) as proxy:
        agent = Agent(proxy.url, "chat", model="deepseek-v4-pro")
        for _ in range(14):
            agent.work()
            agent.messages[-2]["reasoning_content"] = "Hm."
            agent.messages.append({"role": "assistant", "content": "Done.", "reasoning_content": "So."})
            agent.say("Go on.")
    assert not openai.rejections and cut_in(openai.requests[-1])


def test_a_model_of_an_unknown_name_loses_its_thinking_once_the_provider_has_refused_it(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        Agent(proxy.url, model="house-large").work(22)
    assert len(anthropic.rejected) == 1 and count_cuts(accepted(anthropic)) >= 2
