"""The real Codex through the proxy, with a scripted model."""

import re

import pytest

from compact.bench.trials import load_trials
from compact.history.usage import Usage
from compact.ledger.prices import PriceList
from tests.rigs.clients import installed
from tests.rigs.codex import CODE_MODE_MODEL
from tests.rigs.openai import OpenAI
from tests.rigs.program import compact, compact_json
from tests.rigs.releases import FEATURES, define, next_command, noise
from tests.rigs.scripted import run, say

KEY = "dummy-key-for-the-loopback-provider"
RUN = ("bench", "run", "--assistant", "codex", "--model", CODE_MODE_MODEL, "--yes")


@pytest.fixture
def provider(on_path, monkeypatch):
    on_path("codex", installed("node_modules/@openai/codex-*/vendor/*/bin/codex"))
    with OpenAI() as provider:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        yield provider


def follow(provider, script):
    def answer(request):
        command = next_command(script, request.text)
        return run(command) if command else say("Done.")

    provider.otherwise = answer


def test_codex_is_cut_by_the_proxy_and_scored(provider, prepared):
    follow(provider, [["env", noise(2 * n + 1), noise(2 * n + 2), define(name)] for n, name in enumerate(FEATURES)])
    report = compact_json(*RUN, prepared, "--policy", "cliff", "--threshold", 26_000, "--max-usd", 50)
    (trial,) = report["comparisons"][0]["trials"]
    assert [after["fixed"] for after in trial["progress"]] == [1, 2, 3, 4]
    requests = provider.requests
    assert not provider.rejections
    assert len({request.headers["thread-id"] for request in requests}) == 1
    assert {request.headers["authorization"] for request in requests} == {f"Bearer {KEY}"}
    assert re.search(r"PYTHONPATH=[^:]+/project/src:", requests[1].text)
    assert KEY not in requests[1].text

    carried = {mark for request in requests for mark in re.findall(r"\[compact cut \w+\]", request.text)}
    assert trial["cuts"]["consumed"] == len(carried) >= 2
    usages = [Usage(r.prompt_tokens - r.cached_tokens, r.output_tokens, r.cached_tokens) for r in requests]
    assert trial["bill"]["priced_usd"] == pytest.approx(sum(map(PriceList().prices(CODE_MODE_MODEL).cost_usd, usages)))


def test_the_cap_stops_codex_inside_a_request(provider, prepared):
    follow(provider, [["sleep 0.5"] * 200] * 4)
    assert "Stopped at the cap" in compact(*RUN, prepared, "--policy", "none", "--max-usd", 0.001, status=1).stderr
    (trial,) = load_trials([prepared])
    assert (trial.state, trial.progress) == ("over the cap", ())
    assert len(provider.requests) < 100


def test_codexs_own_compactions_are_counted_and_billed(provider, prepared):
    follow(provider, [[noise(2 * n + 1), noise(2 * n + 2)] for n in range(4)])
    scripted = provider.otherwise

    def answer(request):
        marks = " ".join(re.findall(r"\[did \d+\.\d+\]", request.text))
        return scripted(request) if provider.wants_scripted_reply(request) else say(f"So far: {marks}")

    provider.otherwise = answer
    sizes = ("--window", 32_000, "--output-reserve", 4_000)
    (trial,) = compact_json(*RUN, prepared, "--policy", "none", *sizes, "--max-usd", 5)["comparisons"][0]["trials"]
    compactions = [request for request in provider.requests if not provider.wants_scripted_reply(request)]
    assert trial["cuts"]["native"] == len(compactions) > 0
    assert trial["bill"]["calls"] == len(provider.requests)
    assert trial["blocked_seconds"] is None


def test_codex_goes_on_from_a_shared_start(provider, prepared):
    follow(provider, [[*map(noise, range(1, 7)), define("double")], *([define(name)] for name in [*FEATURES][1:])])
    options = ("--paired", "--policy", "cliff", "--threshold", 26_000, "--max-usd", 5)
    (comparison,) = compact_json(*RUN, prepared, *options)["comparisons"]
    figures = [(t["policy"], t["fixed"], t["cuts"]["consumed"], t["bill"]["calls"]) for t in comparison["trials"]]
    assert figures == [("cliff", 4, 1, 6), ("none", 4, 0, 6)]
    assert (len(provider.requests), provider.rejections) == (8 + 6 + 6, [])
