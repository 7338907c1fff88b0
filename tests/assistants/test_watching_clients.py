"""The main job beside the real Codex and the real Gemini CLI: work, quit, and resume on less."""

import re

import pytest

from tests.rigs.adapters import billed
from tests.rigs.codex import Codex
from tests.rigs.gemini import Gemini, Google
from tests.rigs.openai import OpenAI
from tests.rigs.program import Watch, compact, compact_json
from tests.rigs.scripted import run, say

pytestmark = pytest.mark.slow
FIRST_REQUEST = "Build the parser."
RULE = "From now on, never touch the vendor folder."


def work(number):
    return (
        *(run(f"seq {number}{part}0001 {number}{part}3000") for part in range(4)),
        run("true"),
        run("true"),
        say("Ok."),
    )


@pytest.mark.parametrize(("provider_type", "client_type"), [(OpenAI, Codex), (Google, Gemini)], ids=["codex", "gemini"])
def test_five_boundaries_each_shrink_the_next_request_and_the_rule_survives(provider_type, client_type, tmp_path):
    with provider_type() as provider, Watch(tmp_path, "--policy", "cliff", "--threshold", "20000") as watch:
        client = client_type(provider)
        turn = client.ask(FIRST_REQUEST, *work(1))
        for number, prompt in enumerate([RULE, "Go on.", "And on.", "Nearly.", "Finish."], start=1):
            watch.wait_for("cut", number)
            before, turn = (
                turn.requests[-1],
                client.ask(prompt, *work(number + 1)[-7 if number < 5 else -1 :], session=turn.session_id),
            )
            after = turn.requests[0]
            assert after.prompt_tokens < 0.5 * before.prompt_tokens
            assert (after.path, after.body.get("model")) == (before.path, before.body.get("model"))
            assert [after.text.count(text) for text in (FIRST_REQUEST, RULE, "[compact cut ")] == [1, 1, 1]
            assert all(request.extends(after) for request in turn.requests)
        watch.wait_for("consumed", 5)
    assert provider.rejections == []

    totals = compact_json("report", turn.session_id)["totals"]
    fields = ("calls", "input_tokens", "output_tokens", "cache_read_tokens")
    assert tuple(totals[field] for field in fields) == billed(provider.requests)
    ref = re.search(r"result dropped: [^]]*ref (\w+)", after.text)[1]
    assert "\n501500\n" in compact("recall", ref).stdout
    assert RULE in str(compact_json("search", "vendor folder", "--all"))
