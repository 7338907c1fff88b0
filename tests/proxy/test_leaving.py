"""A session that was cut in the proxy, and is then resumed without it."""

import subprocess
import sys

from tests.proxy.test_real_clients import openai_steps
from tests.rigs.codex import PLAIN_MODEL, Codex
from tests.rigs.openai import OpenAI
from tests.rigs.proxy import REQUEST, RULE, Proxy, compact, compact_json, cut_in
from tests.rigs.scripted import say

CLIFF = ("--policy", "cliff", "--threshold", "22000")


def saved_tokens():
    return compact_json("report")["totals"]["cut_saving_tokens"]


def test_run_carries_its_last_cut_over_to_a_plain_resume(monkeypatch):
    monkeypatch.setenv("CODEX_API_KEY", "dummy")
    with OpenAI() as provider:
        codex = Codex(provider, model=PLAIN_MODEL)

        def through_proxy(*words, steps):
            provider.script(*openai_steps(steps))
            command = [sys.executable, "-m", "compact", "run", *CLIFF, "--", codex.program, "exec", *words]
            done = subprocess.run(command, cwd=codex.project, input="", capture_output=True, text=True)
            assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
            return provider.requests[-1]

        last = through_proxy(REQUEST, steps=range(14))
        session = compact_json("report")["sessions"][0]["id"]
        (plain,) = codex.ask(RULE, say("Done."), session=session).requests
        assert cut_in(plain) == cut_in(last) != "" and plain.prompt_tokens < last.prompt_tokens + 1_000

        # This time the proxy's blocks lack what the transcript's cut holds, so a new one is made.
        through_proxy("resume", session, "Go on.", steps=range(14, 24))
        (plain,) = codex.ask("And now?", say("Done."), session=session).requests
        assert plain.text.count("[compact cut ") == 1 and plain.prompt_tokens < 22_000
        assert [plain.text.count(words) for words in (REQUEST, RULE, "Go on.")] == [1, 1, 1]

        compact("undo", session)
        compact("undo", session)
        before = saved_tokens()
        (whole,) = codex.ask("Once more.", say("Done."), session=session).requests
    assert not cut_in(whole) and not provider.rejections
    assert abs(saved_tokens() - before) < 100


def test_a_cut_earns_nothing_on_calls_that_went_past_the_proxy():
    with OpenAI() as provider, Proxy(provider.url, *CLIFF) as proxy:
        session = Codex(provider, url=proxy.url).ask(REQUEST, *openai_steps(range(14))).session_id
        proxy.stop()
        before = saved_tokens()
        whole = Codex(provider).ask(RULE, *openai_steps(range(2)), session=session).requests[-1]
    assert not cut_in(whole)
    assert saved_tokens() == before > 0
    cut = compact_json("apply", session, *CLIFF)
    assert cut["applied"] and abs(cut["cut"]["tokens_before"] - whole.prompt_tokens) < 500
