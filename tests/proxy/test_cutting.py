"""A conversation's cuts through their life, judged by what the provider receives."""

import json
import os
import shutil
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import pytest

from compact.locations import config_file, ledger_file, state_dir
from compact.policies.focus_spans import REMINDER
from compact.reports.accounts import report_on
from compact.reports.curves import curve_of
from compact.selftest.provider.anthropic_rules import breakpoints
from compact.sessions.intake import catch_up
from compact.workspace import open_workspace
from tests.rigs.anthropic import Provider, bash, text, thinking, tool
from tests.rigs.anthropic_cache import prompt_tokens
from tests.rigs.program import wait_until
from tests.rigs.proxy import REQUEST, RULE, Agent, Proxy, compact, compact_json, count_cuts, cut_in, post
from tests.rigs.scripted import Rejected, run

CLIFF = ("--policy", "cliff", "--threshold", "15000")


def configure(toml):
    state_dir().mkdir(exist_ok=True)
    config_file().write_text(toml)


def accepted(provider):
    return [request for request in provider.requests if not refusal_of(request)]


def refusals(provider):
    return list(filter(None, map(refusal_of, provider.requests)))


def refusal_of(request):
    return getattr(request, "refusal", None) or getattr(request, "rejection", None)


def cut_states():
    return [cut["state"] for cut in compact_json("epochs", "last")["cuts"]]


def thoughts_in(request):
    return request.raw.count(b'"signature"')


@pytest.mark.parametrize("policy", ["auto", "cliff", "summary", "async", "apec", "pec", "mask", "window", "focus"])
def test_every_policy_cuts_validly_and_keeps_the_users_words(anthropic, policy):
    configure("window_tokens = 50000\noutput_reserve_tokens = 0\n[policies.focus]\ninfer_spans = true")
    with Proxy(anthropic.url, "--policy", policy, "--threshold", "25000") as proxy:
        agent = Agent(proxy.url)
        agent.work(3)
        agent.say(RULE)
        agent.work(47)
    assert not anthropic.rejected
    assert count_cuts(anthropic.main) >= 2
    assert max(request.prompt_tokens for request in anthropic.requests) < 50_000
    assert all(anthropic.main[-1].text.count(words) == 1 for words in (REQUEST, RULE))
    assert "Warning" not in proxy.said


def test_a_restart_sends_the_same_bytes_even_under_another_policy(provider, dialect):
    with Proxy(provider.url, *CLIFF) as proxy:
        agent = Agent(proxy.url, dialect)
        agent.work(12)
        agent.send()
        proxy.flags = ("--policy", "none")
        proxy.restart(signal.SIGKILL)
        agent.send()
    assert cut_in(provider.requests[-1])
    assert provider.requests[-1].raw == provider.requests[-2].raw
    assert not refusals(provider)


def test_thinking_from_before_a_cut_goes_and_later_thinking_stays(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        Agent(proxy.url).work(12)
    cut = [request for request in anthropic.requests if cut_in(request)]
    assert [thoughts_in(request) for request in cut[:3]] == [0, 1, 2]
    assert not anthropic.rejected


def test_a_rewind_finds_the_cut_of_its_own_time(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url)
        agent.work(22)
        whole, originals = agent.messages, list(anthropic.requests)
        assert count_cuts(originals) >= 2
        proxy.flags = ("--policy", "none")
        proxy.restart()
        for steps in range(1, 22):
            agent.messages = whole[: 1 + 2 * steps]
            agent.say("Try another way.")
            agent.work(2)
            assert anthropic.requests[-1].extends(originals[steps])
    assert not anthropic.rejected


def test_an_edited_history_does_not_get_the_old_cut(openai):
    with Proxy(openai.url, *CLIFF) as proxy:
        agent = Agent(proxy.url, "chat", {"X-Compact-Session": "one"})
        agent.work(12)
        agent.messages[2] = agent.messages[2] | {"content": "Redacted."}
        agent.work()
    assert cut_in(openai.requests[-1]) not in map(cut_in, openai.requests[:-1])
    assert "Redacted." in openai.requests[-1].text


def test_side_requests_see_the_cut_and_leave_it_alone(anthropic):
    session = {"X-Claude-Code-Session-Id": "session-1"}
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url, headers=session)
        agent.work(10)
        last = anthropic.requests[-1]
        title = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "A title?"}]}
        assert post(proxy.url + agent.path, title, session)[0] == 200
        counted = json.loads(post(f"{proxy.url}{agent.path}/count_tokens", agent.body, session)[1])
        agent.work()
    assert cut_in(last) and anthropic.requests[-1].extends(last)
    assert counted["input_tokens"] == anthropic.requests[-1].prompt_tokens
    shown = compact_json("epochs", "session-1")
    assert (compact_json("report")["totals"]["calls"], sum(epoch["calls"] for epoch in shown["epochs"])) == (12, 11)


def test_a_session_whose_own_transcript_is_elsewhere_still_has_recall_and_a_wiki(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url, headers={"X-Claude-Code-Session-Id": "../session 1"})
        agent.work(2)
        agent.say(RULE)
        agent.work(8)
    assert [path.parent.name for path in state_dir().parent.rglob("*.jsonl")].count("proxied") == 1
    assert "line 199 of the output of step 1" in compact("recall", "--grep", "line 199", "last")
    compact("watch", "--once")
    assert "vendor" in compact_json("search", "vendor")[0]["title"]
    assert "cliff" in compact("simulate", "last", "--policy", "cliff")


def test_undo_takes_cuts_back_one_by_one(provider, dialect):
    with Proxy(provider.url, *CLIFF) as proxy:
        agent = Agent(proxy.url, dialect)
        while count_cuts(provider.requests) < 2:
            agent.work()
        agent.work(2)
        first = next(filter(None, map(cut_in, provider.requests)))
        for expected in (first, ""):
            compact("undo", "last")
            agent.work(2)
            proxy.restart()
            agent.work()
            before, *later = provider.requests[-3:]
            assert all(cut_in(request) == expected and request.extends(before) for request in later)
    assert "line 199 of the output of step 1\\n" in provider.requests[-1].raw.decode()
    assert not refusals(provider) and cut_states() == ["undone", "undone"]


def test_an_overflow_is_cut_and_retried(provider, dialect):
    provider.window_tokens = 20_000
    with Proxy(provider.url, "--policy", "cliff") as proxy:
        Agent(proxy.url, dialect).work(25)
    assert len(refusals(provider)) == count_cuts(accepted(provider)) >= 2


@pytest.mark.parametrize("policy", ["auto", "apec", "async", "mask", "focus"])
def test_an_overflow_is_cured_under_other_policies_too(anthropic, policy):
    anthropic.window_tokens = 12_000
    with Proxy(anthropic.url, "--policy", policy) as proxy:
        Agent(proxy.url).work(14)
    assert all("too long" in refusal for refusal in anthropic.rejected)
    assert count_cuts(accepted(anthropic)) == cut_states().count("consumed") >= 1


def test_an_overflow_that_no_cut_cures_reaches_the_client_after_a_few_tries(anthropic):
    with Proxy(anthropic.url, "--policy", "cliff") as proxy:
        agent = Agent(proxy.url)
        agent.work(10)
        anthropic.window_tokens = 100
        status, error = agent.send()
    sizes = [request.prompt_tokens for request in anthropic.requests[10:]]
    assert status == 400 and b"prompt is too long" in error
    assert 3 <= len(sizes) <= 5 and sizes == sorted(set(sizes), reverse=True)
    assert "consumed" not in cut_states()


def test_blocks_join_the_first_request_where_roles_must_alternate(openai):
    def check(request):
        if [message["role"] for message in request.items[:2]] == ["user", "user"]:
            raise Rejected("Conversation roles must alternate user/assistant/user/assistant/...")

    openai.check = check
    with Proxy(openai.url, *CLIFF) as proxy:
        Agent(proxy.url, "chat").work(22)
    assert len(openai.rejections) == 1 and count_cuts(accepted(openai)) >= 2
    assert openai.requests[-1].items[0]["content"].startswith(f"{REQUEST}\n\n")


@pytest.mark.parametrize("ttl", ["5m", "1h"])
@pytest.mark.parametrize("client_marks", [0, 3])
def test_apecs_earlier_blocks_are_read_from_the_cache(anthropic, ttl, client_marks):
    configure("window_tokens = 60000\noutput_reserve_tokens = 0")
    mark = {"cache_control": {"type": "ephemeral", "ttl": ttl}}
    system = [text(f"Rule {number}. " * 400) | (mark if number < client_marks else {}) for number in range(3)]
    with Proxy(anthropic.url, "--policy", "pec") as proxy:
        Agent(proxy.url, system=system, **mark).work(45)
    firsts = list({cut_in(request): request for request in reversed(anthropic.requests) if cut_in(request)}.values())
    assert not anthropic.rejected and len(firsts) >= 3
    for later, earlier in pairwise(firsts):
        assert len(breakpoints(later.body)) == min(client_marks + 2, 4)
        through_blocks = earlier.body | {"messages": earlier.body["messages"][:2]}
        assert later.usage["cache_read_input_tokens"] == prompt_tokens(through_blocks)


def test_a_background_summary_holds_nothing_up_and_is_charged(anthropic, monkeypatch):
    release = threading.Event()
    with Provider() as summariser:
        summariser.answer = lambda request: release.wait(60) and [text("THE-SUMMARY")]
        configure(f'[summariser]\nkind = "anthropic"\nmodel = "claude-haiku-4-5"\nurl = "{summariser.url}"')
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        with Proxy(anthropic.url, "--policy", "apec", "--threshold", "15000") as proxy:
            agent = Agent(proxy.url)
            agent.work(14)
            wait_until(lambda: summariser.requests)
            assert cut_states() == ["started"]
            release.set()
            wait_until(lambda: cut_states() == ["ready"])
            agent.work()
    assert "THE-SUMMARY" in anthropic.requests[-1].text and not anthropic.rejected
    assert compact_json("report")["totals"]["summariser_calls"] == 1


def test_focus_reminds_an_agent_that_has_its_tools_and_drops_its_span(anthropic):
    def answer(request):
        if request.text.endswith(f"{REMINDER}</system-reminder>"):
            return [thinking("Tidy."), tool("complete_focus", tried="make", learned="THE-LESSON", outcome="works")]
        return [thinking("Go."), tool("start_focus", goal="Look") if len(anthropic.requests) == 1 else bash("make")]

    anthropic.answer = answer
    with Proxy(anthropic.url, "--policy", "focus") as proxy:
        Agent(proxy.url, tools=[{"name": name} for name in ("Bash", "start_focus", "complete_focus")]).work(20)
    assert not anthropic.rejected and count_cuts(anthropic.requests) == 1
    assert "THE-LESSON" in anthropic.requests[-1].text


def test_twenty_runs_of_one_prompt_are_twenty_sessions(openai):
    with Proxy(openai.url, *CLIFF) as proxy, ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: Agent(proxy.url, "chat").work(10), range(20)))
    assert not openai.rejections and len(set(map(cut_in, openai.requests)) - {""}) == 20
    assert [session["calls"] for session in compact_json("report")["sessions"]] == [10] * 20


def test_the_saving_that_is_reported_is_the_difference_between_the_bills():
    bills, said = {}, {}
    for name, flags in {"observed": (*CLIFF, "--observe"), "cut": CLIFF}.items():
        with Provider() as provider, Proxy(provider.url, *flags) as proxy:
            provider.answer = lambda request: [bash("make test")]
            agent = Agent(proxy.url)
            agent.work(60)
            agent.send()
        bills[name], said[name] = provider.bill_usd, proxy.said
        if name == "observed":
            assert provider.requests[-1].raw == json.dumps(agent.body).encode()
            assert cut_states() == []
    difference = bills["observed"] - bills["cut"]
    assert compact_json("report")["totals"]["cut_saving_usd"] == pytest.approx(difference, rel=0.1)
    assert float(said["observed"].rpartition("$")[2].split()[0]) == pytest.approx(difference, rel=0.2)
    assert "would cut" in said["observed"]


def test_without_a_place_for_its_state_it_forwards_untouched(anthropic):
    state_dir().write_text("a file")
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url)
        agent.work(10)
        agent.send()
    assert anthropic.requests[-1].raw == json.dumps(agent.body).encode()
    assert "Warning" in proxy.said and "Traceback" not in proxy.said


@pytest.mark.parametrize("fault", ["locked ledger", "damaged ledger", "damaged cuts", "bad config", "odd message"])
def test_after_a_cut_no_fault_sends_thinking_under_another_prefix(anthropic, fault):
    with Proxy(anthropic.url, *CLIFF) as proxy, closing(sqlite3.connect(":memory:")) as other:
        agent = Agent(proxy.url)
        agent.work(10)
        last = anthropic.requests[-1]
        assert cut_in(last) and thoughts_in(last)
        if fault.startswith("damaged"):
            proxy.stop()
            for path in [ledger_file()] if fault == "damaged ledger" else state_dir().glob("layouts/*"):
                path.write_bytes(b"damaged" * 1000)
            proxy.__enter__()
        elif fault == "locked ledger":
            other.executescript(f"ATTACH '{ledger_file()}' AS ledger; BEGIN EXCLUSIVE")
        elif fault == "bad config":
            configure("policy = ")
        else:
            agent.say([{"type": "document", "source": None}])
        agent.work(8)
    assert not anthropic.rejected
    assert fault == "damaged cuts" or anthropic.requests[10].extends(last)
    assert fault != "damaged ledger" or cut_in(last) in compact("epochs", "last")


def test_thinking_made_without_the_proxy_costs_one_retry(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url)
        agent.work(9)
        for message in agent.messages[1::2]:
            message["content"] = message["content"][1:]
        agent.url = anthropic.url
        agent.work()
        agent.url = proxy.url
        agent.work(2)
    assert len(anthropic.rejected) == 1 and cut_in(anthropic.requests[-1])


def test_a_clients_own_mistake_with_thinking_is_not_hidden(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        agent = Agent(proxy.url)
        agent.work(2)
        agent.messages[0] = {"role": "user", "content": "Something else."}
        status, error = agent.send()
    assert status == 400 and b"bound to a different conversation" in error


def test_usage_that_leaves_out_the_cache_does_not_prevent_cuts(openai):
    openai.otherwise = lambda request: run("make", prompt_tokens=10)
    with Proxy(openai.url, *CLIFF) as proxy:
        Agent(proxy.url, "chat").work(14)
    assert count_cuts(openai.requests) >= 1


def test_a_prompt_that_is_larger_than_it_looks_is_not_cut_again_and_again(openai):
    openai.otherwise = lambda request: run("make", prompt_tokens=request.prompt_tokens + 30_000)
    agent = Agent(openai.url, "chat")
    agent.work(3)
    with Proxy(openai.url, "--policy", "cliff", "--threshold", "30000") as proxy:
        agent.url = proxy.url
        agent.work(20)
    assert 1 <= count_cuts(openai.requests) <= 4


def test_usage_that_ignores_cuts_does_not_bring_one_at_every_call(openai):
    openai.otherwise = lambda request: run("make", prompt_tokens=1_000 * len(openai.requests))
    with Proxy(openai.url, "--policy", "auto", "--threshold", "12000") as proxy:
        Agent(proxy.url, "chat").work(24)
    assert 1 <= count_cuts(openai.requests) <= 3


def test_calls_with_one_id_and_one_size_are_each_counted(openai):
    def reply(request):
        request.id = "1"
        return run("make", prompt_tokens=10)

    openai.otherwise = reply
    with Proxy(openai.url) as proxy:
        agent = Agent(proxy.url, "chat")
        answers = [json.loads(agent.send()[1]) for _ in range(3)]
    assert {answer["id"] for answer in answers} == {"chatcmpl-1"}
    assert compact_json("report")["totals"]["calls"] == 3


def test_unused_files_go_after_the_set_time_and_the_ledger_keeps_their_calls(openai):
    with Proxy(openai.url, *CLIFF) as proxy:
        Agent(proxy.url, "chat").work(10)
        proxy.stop()
        old = [*state_dir().glob("proxied/*"), *state_dir().glob("layouts/*")]
        recent = shutil.copy(old[0], old[0].with_stem("recent"))
        for path in old:
            os.utime(path, (time.time() - 31 * 86_400,) * 2)
        proxy.__enter__()
    assert len(old) == 2 and not any(path.exists() for path in old) and recent.exists()
    recent.unlink()
    assert compact_json("report")["totals"]["calls"] == 10


def test_the_chart_of_a_proxied_session_has_the_proxys_threshold(anthropic):
    with Proxy(anthropic.url, *CLIFF) as proxy:
        Agent(proxy.url).work(3)
    with open_workspace() as workspace:
        catch_up(workspace)
        [report] = report_on(workspace, workspace.ledger.sessions.all())
        curve = curve_of(workspace, report)
    assert (curve.is_proxied, curve.policy, curve.threshold_tokens) == (True, "cliff", 15_000)
