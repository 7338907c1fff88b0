"""Keep-warm calls: through the proxy and the plugin, in the ledger, and simulated."""

import json
import time

import pytest

from compact.cutting import keep_warm
from compact.history.limits import Limit
from compact.history.sessions import Call
from compact.history.usage import Usage
from compact.workspace import open_workspace
from tests.cli.test_controls import run
from tests.hooks.sessions import configure, wait_for_workers
from tests.rigs.anthropic import Provider, bash, text
from tests.rigs.claude import Claude
from tests.rigs.program import wait_until
from tests.rigs.proxy import Agent, Proxy
from tests.rigs.transcripts import MODEL, Transcript, long_session, usage

SOON = "[keep_warm]\ncalls = 2\nafter_seconds = 1.5"


def totals():
    return json.loads(run("report", "--json"))["totals"]


def warming(provider):
    return [request for request in provider.requests if keep_warm.PROMPT in request.text]


def test_the_proxy_keeps_a_pause_warm_and_charges_for_it():
    configure(SOON)
    with Provider() as provider, Proxy(provider.url) as proxy:
        provider.answer = lambda request: [text("OK") if keep_warm.PROMPT in request.text else bash("make")]
        Agent(proxy.url).work(8)
        before = len(warming(provider))
        wait_until(lambda: totals()["keep_warm_calls"] >= before + 2)
    *_, last, first, second = provider.requests
    assert first.extends(last) and first.raw == second.raw and not provider.rejected
    assert first.reply["usage"]["cache_read_input_tokens"] > 10_000
    assert totals()["cost_usd"] + totals()["keep_warm_cost_usd"] == pytest.approx(provider.bill_usd, rel=0.001)


def test_the_plugin_keeps_a_long_tool_call_warm(home):
    configure(SOON)
    with Provider() as provider:
        claude = Claude(provider)
        claude.compact("install", "claude")
        waiting = bash("until [ -e done ]; do sleep 0.2; done")
        script = iter([[text("Hello.")], [waiting], [text("Done.")]])

        def answer(request):
            if len(warming(provider)) >= 2:
                (claude.project / "done").touch()
            return next(script) if request.thread == "main" and keep_warm.PROMPT not in request.text else [text("OK")]

        provider.answer = answer
        with claude.streaming() as client:
            client.ask("Hello.")
            client.ask("Wait for it.")
            client.process.stdin.close()
    wait_for_workers(home)
    assert all(request.reply["usage"]["cache_read_input_tokens"] > 10_000 for request in warming(provider))
    assert len(warming(provider)) == 2 and keep_warm.PROMPT not in provider.main[-1].text
    assert totals()["keep_warm_calls"] == 2


def test_it_is_off_at_first_and_stops_when_it_no_longer_pays_or_a_limit_is_near():
    session = long_session(steps=1).session

    def seconds(tokens=100_000, made=0):
        with open_workspace() as workspace:
            return keep_warm.seconds_between(workspace, session, Call("", "", 0, MODEL, Usage(0, 10, tokens, 1)), made)

    assert seconds() is None
    configure("[keep_warm]\ncalls = 50")
    assert (seconds(), seconds(made=4), seconds(made=5), seconds(tokens=100)) == (270, 270, None, None)
    now = time.time()
    with open_workspace() as workspace:
        fields = {
            "assistant": "claude",
            "period_seconds": 18_000,
            "used_percent": 95,
            "resets_at": now + 600,
            "at": now,
        }
        workspace.ledger.limits.save([Limit(**dict.fromkeys(Limit._fields, "") | fields)])
    assert seconds() is None


def test_the_ledger_credits_the_rebuild_that_was_avoided():
    transcript = Transcript(at=time.time() - 270)
    transcript.user("Fix the parser.")
    transcript.assistant("Done.", used=usage(100_000))
    run("report")
    with open_workspace() as workspace:
        keep_warm.charge(workspace, transcript.session, Call("", "", 0, MODEL, Usage()), Usage(0, 0, 100_000))
    transcript.at += 500
    transcript.assistant("More.", used=usage(100_000, 100_000))
    assert totals()["keep_warm_saving_usd"] == pytest.approx(0.1 * (6.25 - 0.5) - 0.05)
    assert totals()["summariser_calls"] == 0 and "Kept warm" in run("report")
