"""Summaries that the conversation's own model writes, as one more turn."""

import pytest

from tests.hooks.sessions import configure
from tests.rigs.anthropic import bash, text
from tests.rigs.program import wait_until
from tests.rigs.proxy import Agent, Proxy, compact_json, cut_in
from tests.rigs.scripted import run, say

PEC = ("--policy", "pec", "--threshold", "20000")


def asking(provider):
    return [request for request in provider.requests if "between <notes> and </notes>" in request.text]


def test_apec_reads_the_conversation_and_then_its_earlier_blocks_from_the_cache(anthropic):
    with Proxy(anthropic.url, "--policy", "apec", "--threshold", "20000") as proxy:
        agent = Agent(proxy.url, max_tokens=50, system="Be careful. " * 400)
        while len({cut_in(request) for request in anthropic.main}) < 4:
            agent.work()
            assert agent.steps < 80
        wait_until(lambda: "started" not in [cut["state"] for cut in compact_json("epochs", "last")["cuts"]])
    assert not anthropic.rejected
    for request in asking(anthropic):
        assert request.usage["cache_read_input_tokens"] > 0.97 * request.prompt_tokens
        assert request.body["max_tokens"] > 1000
    after = anthropic.main[-1]
    before = next(request for request in anthropic.main if request.text.count("THE-NOTES") == 2)
    assert after.text.count("THE-NOTES") == 3
    assert after.usage["cache_read_input_tokens"] >= before.usage["cache_read_input_tokens"] + 30
    totals = compact_json("report")["totals"]
    assert totals["summariser_calls"] == len(asking(anthropic))
    assert totals["cost_usd"] + totals["summariser_cost_usd"] == pytest.approx(anthropic.bill_usd, abs=1e-6)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_openais_formats_are_continued_too(openai, dialect):
    openai.otherwise = lambda request: say("<notes>THE-NOTES</notes>") if request in asking(openai) else run("make")
    with Proxy(openai.url, *PEC) as proxy:
        Agent(proxy.url, dialect).work(14)
    (request,) = asking(openai)
    assert request.extends(openai.requests[openai.requests.index(request) - 1])
    assert "THE-NOTES" in openai.requests[-1].text and not openai.rejections


def test_a_system_message_at_the_end_is_answered_before_the_follow_up(anthropic):
    with Proxy(anthropic.url, *PEC) as proxy:
        agent = Agent(proxy.url)
        for _ in range(14):
            agent.work()
            agent.messages.append({"role": "system", "content": "A reminder."})
    roles = [message["role"] for message in asking(anthropic)[0].body["messages"][-3:]]
    assert roles == ["system", "assistant", "user"]


@pytest.mark.parametrize("reply", [[bash("make")], [text("Done.")], [text("<notes>Cut sho")]])
def test_an_answer_without_whole_notes_is_charged_and_gives_way_to_an_extract(anthropic, reply):
    usual = anthropic.answer
    anthropic.answer = lambda request: reply if request.asks_for_notes else usual(request)
    with Proxy(anthropic.url, *PEC) as proxy:
        Agent(proxy.url).work(14)
    assert "Extractive summary" in anthropic.main[-1].text and "wrote no summary" in proxy.said
    assert compact_json("report")["totals"]["summariser_calls"] == 1


@pytest.mark.parametrize("login", [{"Authorization": "Bearer sk-ant-oat01-dummy"}, {"ChatGPT-Account-Id": "dummy"}])
def test_a_subscriptions_login_makes_no_call_of_ours(anthropic, login):
    with Proxy(anthropic.url, *PEC) as proxy:
        Agent(proxy.url, headers=login).work(14)
    assert len(anthropic.requests) == 14 and "Extractive summary" in anthropic.main[-1].text


def test_billed_summaries_are_announced_at_the_start_with_the_way_to_make_none(anthropic):
    with Proxy(anthropic.url, *PEC) as proxy:
        assert "billed to the client's API key" in proxy.said
    configure('[summariser]\nkind = "extractive"')
    with Proxy(anthropic.url, *PEC) as proxy:
        Agent(proxy.url).work(14)
    assert "billed" not in proxy.said and len(anthropic.requests) == 14 and cut_in(anthropic.main[-1])
