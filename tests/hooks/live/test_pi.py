"""What differs between releases of the real pi."""

import json
from pathlib import Path

from compact.assistants.pi import ADAPTER
from tests.hooks.live import test_cuts
from tests.hooks.sessions import configure
from tests.rigs import anthropic
from tests.rigs.adapters import scans
from tests.rigs.plugged import OldPi, Pi, assert_append_only, marks, output, write_json
from tests.rigs.scripted import say


def test_the_last_release_under_the_old_name_is_still_cut(provider):
    test_cuts.test_a_cut_is_sent_replayed_recalled_and_undone(OldPi(provider).with_plugin(), provider)


def with_model(**fields):
    path = Path.home() / ".pi/agent/models.json"
    models = json.loads(path.read_text())
    models["providers"]["loopback"]["models"][0] |= fields
    write_json(path, models)


def test_a_change_of_the_prompt_extends_a_cut_request_and_outlasts_the_next_cut(provider):
    configure(test_cuts.CLIFF)
    pi = Pi(provider).with_plugin()
    with_model(compat={"supportsMidConvoSystemMessages": True})
    first = pi.ask("Count", *map(output, range(1, 9)), say("Counted."))
    (pi.project / "AGENTS.md").write_text("Always count in French.")
    second = pi.ask("Go on", *map(output, range(9, 19)), say("Done."), session=first.session_id)
    assert [] != marks(first.requests[-1]) == marks(second.requests[0]) != marks(second.requests[-1])
    assert_append_only(first.requests + second.requests)
    assert all("Always count in French." in request.text for request in second.requests)


def test_a_call_that_keeps_the_cache_warm_carries_the_cut_and_is_billed():
    configure(test_cuts.CLIFF)
    work = [[anthropic.tool("bash", command=command)] for command in (*["seq 3000"] * 8, "sleep 6")]
    with anthropic.Provider() as provider:
        pi = Pi(provider, api="messages").with_plugin()
        prices = {"input": 500, "output": 1, "cacheRead": 1, "cacheWrite": 600}
        with_model(reasoning=False, promptCache={"short": 13}, cost=prices)
        replies = iter(work)
        provider.answer = lambda request: (
            [anthropic.text("Warm.")] if request.body["max_tokens"] < 100 else next(replies, [anthropic.text("Done.")])
        )
        requests = pi.ask("Count").requests
    warming = [request for request in requests if request.body["max_tokens"] < 100]
    assert marks(warming[-1]) and not provider.rejected
    assert [call for scan in scans(ADAPTER) for call in scan.calls if call.aside]
    assert pi.history().steps[-2].warmed_at
