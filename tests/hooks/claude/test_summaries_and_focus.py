import threading
import time
from itertools import groupby

import psutil
import pytest

from compact.policies.focus_spans import INSTRUCTIONS, REMINDER
from tests.hooks.sessions import configure, cut_positions, cuts_of, ours, output_of, wait_for_workers, work
from tests.rigs.anthropic import text
from tests.rigs.claude import DUMMY_KEY
from tests.rigs.program import compact_json, wait_until

APEC = {"COMPACT_POLICY": "apec", "COMPACT_THRESHOLD": "40000"}


def states(claude):
    [transcript] = claude.config.glob("projects/*/*.jsonl")
    return [cut.state for cut in cuts_of(transcript.stem)]


def test_apec_summarises_on_the_clients_login_while_the_agent_works(claude, provider):
    may_answer, replies = threading.Event(), work(claude, range(24))

    def slow_summary(request):
        assert may_answer.wait(120)
        return [text("<notes>PARTS-ARE-SOUND</notes>")]

    def step_that_lets_it_finish(request):
        wait_until(lambda: states(claude) == ["started"])
        may_answer.set()
        wait_until(lambda: states(claude) == ["ready"])
        return replies[19]

    provider.play(slow_summary, thread="side")
    provider.play(*replies[:19], step_that_lets_it_finish, *replies[20:])
    turn = claude.ask("Check the parts.", **APEC)

    [summary] = [request for request in turn.requests if request.thread == "side"]
    assert summary.headers["x-api-key"] == DUMMY_KEY
    assert summary.usage["cache_read_input_tokens"] > 0.9 * summary.prompt_tokens
    assert cut_positions(provider.main) in ([20], [21])
    assert "PARTS-ARE-SOUND" in provider.main[21].text
    assert {output_of(number) for number in range(15, 21)} <= set(provider.main[21].results)
    cut = cuts_of(turn.session)[0]
    assert list(cut.reached) == ["started", "ready", "applied", "consumed"]
    assert sorted(cut.reached.values()) == list(cut.reached.values())
    assert (cut.summariser, cut.blocked_seconds) == (summary.body["model"], 0)
    assert compact_json("report")["totals"]["summariser_cost_usd"] == round(summary.cost_usd, 6)


def play_a_turn_that_ends_before_its_summary(claude, provider):
    """Returns the event that lets the summary come."""
    may_answer = threading.Event()

    def answer_once_the_summary_is_asked_for(request):
        wait_until(lambda: any(request.thread == "side" for request in provider.requests))
        return [text("OK.")]

    provider.play(lambda request: may_answer.wait(120) and [text("<notes>PARTS-ARE-SOUND</notes>")], thread="side")
    provider.play(*work(claude, range(17)), answer_once_the_summary_is_asked_for)
    return may_answer


@pytest.mark.parametrize("given_up_by", ["plugin", "worker"])
def test_a_summary_that_the_client_quits_on_is_abandoned_and_still_charged(claude, provider, given_up_by):
    may_answer = play_a_turn_that_ends_before_its_summary(claude, provider)
    if given_up_by == "plugin":
        hooks = claude.config / "skills/compact/hooks/hooks.json"
        hooks.write_text(hooks.read_text().replace("session-end", "no-such-event"))
        claude.ask("Check the parts.", **APEC)
    else:
        # Under an SDK the plugin leaves the summary running, and the client would wait a minute for it.
        with claude.streaming(CLAUDE_CODE_ENTRYPOINT="sdk-py", **APEC) as client:
            client.ask("Check the parts.")
            client.process.terminate()
    may_answer.set()
    wait_for_workers(claude.home)
    [summary] = [request for request in provider.requests if request.thread == "side"]
    assert states(claude)[0] == "abandoned"
    assert compact_json("report")["totals"]["summariser_cost_usd"] == pytest.approx(summary.cost_usd, rel=0.2)


def is_storing_a_summary(client):
    processes = (process.info for process in psutil.process_iter(["ppid", "cmdline"]))
    return any(one["ppid"] == client.process.pid and "summarised" in (one["cmdline"] or []) for one in processes)


def test_a_headless_run_of_several_prompts_keeps_its_summary_for_the_next(claude, provider):
    provider.play([text("Hello.")])
    may_answer = play_a_turn_that_ends_before_its_summary(claude, provider)
    provider.play(*work(claude, [17]), [text("Done.")])
    with claude.streaming(**APEC) as client:
        client.ask("Hello.")
        client.ask("Check the parts.")
        # The client prints the result before it tells the plugin that the turn has ended.
        time.sleep(3)
        may_answer.set()
        # The plugin learns of the summary only when the hook that stored it has exited.
        wait_until(lambda: states(claude) != ["started"] and not is_storing_a_summary(client))
        client.ask("Go on.")
        client.process.communicate(timeout=300)

    assert "PARTS-ARE-SOUND" in provider.main[-1].text


def test_after_a_resume_the_summary_follows_the_first_call(claude, provider):
    provider.play(*work(claude, range(17)))
    session = claude.ask("Check the parts.", COMPACT_POLICY="none").session
    provider.play([text("<notes>PARTS-ARE-SOUND</notes>")], thread="side")
    provider.play(
        *work(claude, [17]), lambda request: wait_until(lambda: states(claude) == ["ready"]) and [text("OK.")]
    )
    requests = claude.ask("Go on.", resume=session, **APEC).requests
    [summary] = [request for request in requests if request.thread == "side"]
    assert summary.asks_for_notes and "Go on." in summary.text
    assert summary.usage["cache_read_input_tokens"] > 0.9 * summary.prompt_tokens


def test_a_blocking_summary_uses_the_clients_login_too(claude, provider):
    provider.play([text("<notes>PARTS-ARE-SOUND</notes>")], thread="side")
    provider.play(*work(claude, range(17)))
    turn = claude.ask("Check the parts.", **APEC | {"COMPACT_POLICY": "summary"})
    [position] = cut_positions(provider.main)
    assert [request.thread for request in turn.requests].index("side") == position
    assert "PARTS-ARE-SOUND" in provider.main[position].text


def test_a_model_that_goes_on_with_its_task_is_asked_apart_and_both_calls_are_charged(claude, provider):
    provider.play([text("I will check the next part.")], [text("PARTS-ARE-SOUND")], thread="side")
    provider.play(*work(claude, range(17)))
    turn = claude.ask("Check the parts.", **APEC | {"COMPACT_POLICY": "summary"})
    sides = [request for request in turn.requests if request.thread == "side"]
    assert [request.asks_for_notes for request in sides] == [True, False]
    assert "PARTS-ARE-SOUND" in provider.main[-1].text and "next part" not in provider.main[-1].text
    cost_usd = sum(request.cost_usd for request in sides)
    assert compact_json("report")["totals"]["summariser_cost_usd"] == pytest.approx(cost_usd, abs=1e-6)


def test_a_failed_summary_drops_nothing_and_is_not_asked_for_at_every_step(claude, provider):
    provider.refuse = lambda request: "No." if request.thread == "side" else None
    provider.play(*work(claude, range(20)))
    turn = claude.ask("Check the parts.", **APEC | {"COMPACT_POLICY": "summary"})
    assert cut_positions(provider.main) == [] and not any(request.refusal for request in provider.main)
    # The client tries a refused fork in several forms.
    assert [thread for thread, _ in groupby(request.thread for request in turn.requests)] == ["main", "side", "main"]
    assert [cut.state for cut in cuts_of(turn.session)] == ["failed"]


def test_a_summariser_that_the_user_chose_is_used_instead(claude, provider):
    configure('[summariser]\nkind = "extractive"')
    provider.play(*work(claude, range(17)))
    turn = claude.ask("Check the parts.", **APEC | {"COMPACT_POLICY": "pec"})
    assert cut_positions(turn.requests)
    assert cuts_of(turn.session)[0].summariser == "extractive"


def test_focus_reminds_the_agent_and_drops_its_span_before_the_next_call(claude, provider, monkeypatch):
    learned = "The zebra parser needs UTF-8 input."
    provider.play(
        [ours("start_focus", goal="Understand the parser")],
        *work(claude, range(16), lines=30),
        [ours("complete_focus", tried="Read 16 parts.", learned=learned, outcome="It works.")],
    )
    requests = claude.ask("Check the parts.", COMPACT_POLICY="focus").requests
    wait_for_workers(claude.home)

    assert requests[0].text.count(INSTRUCTIONS) == requests[-1].text.count(INSTRUCTIONS) == 1
    assert [index for index, request in enumerate(requests) if REMINDER in request.text] == [16, 17]
    assert cut_positions(requests) == [18]
    assert output_of(15, 30) not in requests[18].text
    assert learned in requests[18].text
    monkeypatch.chdir(claude.project)
    assert learned in compact_json("search", "zebra")[0]["snippet"]
