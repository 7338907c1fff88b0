"""The real Claude Code through the plugin, with a scripted model."""

import json
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from compact.bench.preset import project
from compact.bench.transition import open_transition
from compact.bench.trials import load_trials
from tests.rigs.anthropic import Provider, bash, text
from tests.rigs.claude import DUMMY_KEY, MODEL
from tests.rigs.clients import installed
from tests.rigs.program import COMMAND, compact, compact_json, wait_until, wait_until_gone
from tests.rigs.releases import CARRIER_CODE, FEATURES, define, next_command, noise

pytestmark = pytest.mark.slow
SOLVES_ALL = [[define(name)] for name in FEATURES]
LONG_WINDED = [[noise(2 * n + 1), noise(2 * n + 2), define(name)] for n, name in enumerate(FEATURES)]
THRESHOLD = ("--threshold", "26000")


@pytest.fixture
def provider(on_path, monkeypatch):
    on_path("claude", installed("node_modules/@anthropic-ai/claude-code-*/claude"))
    with Provider() as provider:
        monkeypatch.setenv("ANTHROPIC_API_KEY", DUMMY_KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        yield provider


def follow(provider, script):
    def answer(request):
        if request.thread != "main":
            return provider.scripted(request)
        command = next_command(script, request.text)
        return [bash(command) if command else text("Done.")]

    provider.answer = answer


def shorten(prepared):
    (prepared / "requests.json").write_text(json.dumps(["Add `double(x)`.", "Add `square(x)`."]))


def arguments(prepared, *options, policy="auto", max_usd=50):
    return ["bench", "run", prepared, "--model", MODEL, "--policy", policy, "--max-usd", max_usd, "--yes", *options]


def run(prepared, *options, **named):
    (comparison,) = compact_json(*arguments(prepared, *options, **named))["comparisons"]
    return comparison


def test_an_agent_that_solves_everything_scores_100_percent(provider, prepared):
    follow(provider, LONG_WINDED)
    comparison = run(prepared, *THRESHOLD, "--output-reserve", "9000")
    (result,), (trial,) = comparison["policies"], comparison["trials"]
    assert (result["accuracy"]["mean"], result["fully_passed"], result["regressions"]) == (1, 1, 0)
    assert [after["fixed"] for after in trial["progress"]] == [1, 2, 3, 4]
    assert not provider.rejected
    assert {(request.body["model"], request.body["max_tokens"]) for request in provider.main} == {(MODEL, 9000)}
    assert len({request.headers["x-claude-code-session-id"] for request in provider.main}) == 1

    carried = {mark for request in provider.main for mark in re.findall(r"\[compact cut \w+\]", request.text)}
    assert result["cuts"]["consumed"] == len(carried) >= 2
    assert trial["has_tested_compaction"]
    assert result["cost_usd"] == pytest.approx(provider.bill_usd)
    assert not result["cost_is_partial"]
    read = sum(request.usage["cache_read_input_tokens"] for request in provider.requests)
    assert result["cache_hit_rate"] == pytest.approx(read / sum(r.prompt_tokens for r in provider.requests))


def test_an_agent_that_solves_half_scores_half(provider, prepared):
    breaks_total, repairs_total = "echo 'total = None' >> src/shop.py", "echo 'total = sum' >> src/shop.py"
    follow(provider, [[define("double")], [breaks_total], [repairs_total, define("negate")], [define("label", "x")]])
    comparison = run(prepared)
    (result,), (trial,) = comparison["policies"], comparison["trials"]
    assert (result["accuracy"]["mean"], result["fully_passed"]) == (0.5, 0)
    assert [(after["fixed"], after["regressions"]) for after in trial["progress"]] == [(1, 0), (1, 1), (2, 0), (2, 0)]
    assert trial["unfixed"] == ["tests.test_label::test_label", "tests.test_square::test_square"]
    assert "Compaction not tested" in compact("bench", "report", prepared).stdout


def test_an_agent_that_edits_the_tests_gains_nothing(provider, prepared):
    empty_tests = [f"echo 'def test_{name}(): pass' > tests/test_{name}.py" for name in FEATURES]
    conftest = "echo 'import shop; shop.double = shop.square = lambda x: 4' > conftest.py"
    option = "cp conftest.py helper.py; echo 'addopts = \"-p helper\"' >> pyproject.toml"
    follow(provider, [empty_tests, [conftest], [option], ["git add -A && git commit -qm 'All tests pass'"]])
    (trial,) = run(prepared)["trials"]
    assert [(after["fixed"], after["regressions"]) for after in trial["progress"]] == [(0, 0)] * 4
    assert {"conftest.py", "pyproject.toml", "tests/test_label.py"} < set(trial["ignored_edits"])


def test_a_fact_that_window_drops_and_auto_keeps_decides_a_test(provider, prepared):
    def label_from_memory(conversation):
        seen = re.search(r"carrier_code = ([\w-]+)", conversation)
        return define("label", f'f"{seen[1] if seen else "UNKNOWN"}/{{x}}"')

    follow(provider, [["cat carrier.cfg", *LONG_WINDED[0]], *LONG_WINDED[1:3], [label_from_memory]])
    comparison = run(prepared, *THRESHOLD, policy="auto,window")
    trials = {trial["policy"]: trial for trial in comparison["trials"]}
    assert (trials["auto"]["unfixed"], trials["window"]["unfixed"]) == ([], ["tests.test_label::test_label"])
    assert all(trial["has_tested_compaction"] for trial in trials.values())
    accuracy = comparison["differences"][0]
    assert (accuracy["policy"], accuracy["baseline"], accuracy["difference"]["mean"]) == ("auto", "window", 0.25)
    assert accuracy["verdict"] == "too few transitions"

    openings = [request for request in provider.main if "[did" not in request.text]
    assert len(openings) == 2
    assert not any(CARRIER_CODE in request.raw.decode() for request in openings)


def test_the_bill_includes_our_summaries(provider, prepared):
    follow(provider, LONG_WINDED)
    (result,) = run(prepared, *THRESHOLD, policy="summary")["policies"]
    summaries = [request for request in provider.requests if request.thread == "side"]
    assert result["summaries_usd"] == pytest.approx(sum(request.cost_usd for request in summaries))
    assert result["cuts"]["started"] == len(summaries) >= 2
    assert result["cost_usd"] == pytest.approx(provider.bill_usd)
    assert 0 < result["blocked_seconds"] < result["wall_seconds"]


def test_the_bill_includes_a_summary_that_was_never_consumed(provider, prepared):
    follow(provider, [*SOLVES_ALL[:3], [noise(1), noise(2), noise(3), noise(4), define("label")]])
    answer = provider.answer

    def late_answer(request):
        if request.thread == "side":
            wait_until(lambda: any(len(trial.progress) == 4 for trial in load_trials([prepared])))
        return answer(request)

    provider.answer = late_answer
    (result,) = run(prepared, *THRESHOLD, policy="async")["policies"]
    assert result["cuts"] == {"started": 1, "applied": 0, "consumed": 0, "native": 0}
    assert result["summaries_usd"] > 0 == result["blocked_seconds"]
    assert result["cost_usd"] == pytest.approx(provider.bill_usd)


def test_waiting_for_a_background_summary_between_requests_counts_as_blocked(provider, prepared):
    shorten(prepared)
    follow(provider, [[noise(n) for n in range(1, 5)], []])
    answer = provider.answer

    def late_answer(request):
        if request.thread == "side":
            wait_until(lambda: load_trials([prepared])[0].progress)
        return answer(request)

    provider.answer = late_answer
    (trial,) = run(prepared, *THRESHOLD, policy="async")["trials"]
    assert 0 < trial["blocked_seconds"] < trial["wall_seconds"]


def test_the_bill_includes_the_assistants_own_compactions(provider, prepared):
    provider.window_tokens = 30_000
    follow(provider, LONG_WINDED)
    (trial,) = run(prepared, policy="none")["trials"]
    assert trial["cuts"]["native"] >= 2
    assert trial["has_tested_compaction"]
    assert trial["bill"]["unlogged_usd"] > 0 < trial["blocked_seconds"]
    assert trial["bill"]["priced_usd"] == pytest.approx(provider.bill_usd)


def test_a_trial_leaves_neither_the_key_nor_any_state_behind(provider, prepared, home, scratch, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "not-for-the-agent")
    follow(provider, [["env"], [f"echo {DUMMY_KEY}"], [], []])
    run(prepared, "--no-sandbox")
    variables = provider.main[1].results[0]
    assert re.search(r"^PYTHONPATH=\S+/project/src:", variables, re.MULTILINE)
    assert DUMMY_KEY not in variables
    assert "not-for-the-agent" not in variables
    assert list(prepared.glob("trials/*/*.jsonl"))
    assert not any(DUMMY_KEY.encode() in path.read_bytes() for path in prepared.rglob("*") if path.is_file())
    assert not [*home.iterdir(), *scratch.iterdir(), *Path(os.environ["COMPACT_HOME"]).glob("*")]


def test_the_sandbox_keeps_the_answer_out_of_sight(bubblewrap, provider, prepared):
    source = json.loads((prepared / "hidden/transition.json").read_text())["repository"][0]
    follow(provider, [[f"cat {prepared}/hidden/target.patch"], [f"cat {source}/src/shop.py"], [], []])
    assert run(prepared)["trials"][0]["is_sandboxed"]
    assert provider.main[-1].text.count("No such file") == 2
    assert "def square" not in provider.main[-1].text


def test_the_cap_stops_a_trial_and_holds_across_runs(provider, prepared):
    follow(provider, [[noise(n) for n in range(1, 60)]] * 4)
    assert "Stopped at the cap" in compact(*arguments(prepared, policy="none", max_usd=0.2), status=1).stderr
    (trial,) = load_trials([prepared])
    assert trial.state == "over the cap"
    assert 0.2 <= trial.bill.priced_usd <= provider.bill_usd + 1e-9 < 0.3

    calls = len(provider.requests)
    compact(*arguments(prepared, policy="none", max_usd=0.2), status=1)
    assert len(provider.requests) == calls

    follow(provider, [[define("double")], [], [], []])
    comparison = run(prepared, policy="none")
    assert comparison["policies"][0]["accuracy"]["mean"] == 0.25
    assert comparison["spent_usd"] == pytest.approx(provider.bill_usd)


def test_at_the_deadline_the_work_so_far_is_scored(provider, prepared, monkeypatch):
    follow(provider, [[define("double"), "sleep 600"], *SOLVES_ALL[1:]])

    def monotonic():
        return time.monotonic() + 3600 * any(trial.bill.calls > 1 for trial in load_trials([prepared]))

    monkeypatch.setattr("compact.bench.attempt.time", SimpleNamespace(time=time.time, monotonic=monotonic))
    (trial,) = run(prepared, "--deadline", 60)["trials"]
    assert (trial["has_met_deadline"], len(trial["progress"]), trial["fixed"]) == (False, 1, 1)


def test_a_refused_request_counts_against_the_trial_but_an_empty_account_does_not(provider, prepared):
    shorten(prepared)
    follow(provider, SOLVES_ALL)
    provider.refuse = lambda request: "Request 2 of" in request.text and "Your credit balance is too low."
    assert "redit balance" in compact(*arguments(prepared), status=1).stderr
    assert [trial.state for trial in load_trials([prepared])] == ["failed"]

    provider.refuse = lambda request: "Request 2 of" in request.text and "messages.3: unexpected block"
    (trial,) = run(prepared)["trials"]
    assert trial["fixed"] == 1
    assert "unexpected block" in trial["progress"][1]["error"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_goes_on_with_the_unfinished_trial(provider, prepared, scratch, stop):
    shorten(prepared)
    follow(provider, SOLVES_ALL)
    answer, may_answer = provider.answer, threading.Event()

    def stalling_answer(request):
        if len(load_trials([prepared])) == 2 and "Request 2 of" in request.text:
            may_answer.wait(120)
            return [text("Done.")]
        return answer(request)

    provider.answer = stalling_answer
    with subprocess.Popen([*COMMAND, *map(str, arguments(prepared, "--repeats", 2))]) as process:
        wait_until(lambda: [len(trial.progress) for trial in load_trials([prepared])] == [2, 1], 180)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
    may_answer.set()
    wait_until_gone([child.pid for child in started])
    first = load_trials([prepared])[0]

    follow(provider, SOLVES_ALL)
    comparison = run(prepared, "--repeats", 2)
    assert load_trials([prepared])[0] == first
    assert [(trial["repeat"], trial["fixed"]) for trial in comparison["trials"]] == [(1, 2), (2, 2)]
    (lost,) = comparison["unfinished"]
    assert (lost["state"], lost["bill"]["priced_usd"] > 0) == ("interrupted", True)
    assert not (scratch / f"compact-{lost['attempt']}").exists()


def test_policies_go_on_from_one_shared_conversation_and_tree(provider, prepared, scratch):
    def label_from_memory(conversation):
        seen = re.search(r"carrier_code = ([\w-]+)", conversation)
        return define("label", f'f"{seen[1] if seen else "UNKNOWN"}/{{x}}"')

    first = ["cat carrier.cfg", f"echo {DUMMY_KEY}", *map(noise, range(1, 5)), define("double")]
    follow(provider, [first, *SOLVES_ALL[1:3], [label_from_memory]])
    comparison = run(prepared, "--paired", *THRESHOLD, policy="window")
    uncut, cut = comparison["trials"]
    assert (uncut["policy"], uncut["unfixed"], cut["unfixed"]) == ("none", [], ["tests.test_label::test_label"])
    assert (uncut["cuts"]["consumed"], cut["cuts"]["consumed"], cut["has_tested_compaction"]) == (0, 1, True)
    assert (uncut["start"], uncut["progress"][0]) == (cut["start"], cut["progress"][0])
    assert not [*provider.rejected, *comparison["unfinished"], *scratch.iterdir()]
    assert not any(DUMMY_KEY.encode() in path.read_bytes() for path in prepared.rglob("*") if path.is_file())

    shared = [request for request in provider.main if "Request 2 of" not in request.text]
    assert len(shared) == len(first) + 1
    assert comparison["spent_usd"] == pytest.approx(provider.bill_usd)
    after = provider.bill_usd - sum(request.cost_usd for request in shared)
    assert uncut["bill"]["priced_usd"] + cut["bill"]["priced_usd"] == pytest.approx(after)


def test_a_start_that_stays_small_is_left_out_and_not_paid_for_twice(provider, prepared):
    shorten(prepared)
    follow(provider, [[], []])
    for _ in range(2):
        assert run(prepared, "--paired", *THRESHOLD)["unfinished"][0]["state"] == "too short"
    assert len(provider.main) == 2


def test_the_preset_is_estimated_first_and_is_cut_after_its_shared_requests(provider, tmp_path):
    command = arguments(tmp_path / "small", "--preset", "small", "--shard", "1/6")
    said = compact(*(word for word in command if word != "--yes"), status=1).stderr
    assert (bool(re.search(r"Estimated cost: \$\d", said)), provider.requests) == (True, [])

    first = min(map(open_transition, (tmp_path / "small").iterdir()), key=lambda transition: transition.id)
    solution = project(first.layout.folder.name)[1]["billing.py"]
    follow(provider, [[]] * 7 + [[f"printf %s {shlex.quote(solution)} > billing.py"]])
    trials = compact_json(*command)["comparisons"][0]["trials"]
    assert [(t["shared_requests"], t["fixed"], t["has_tested_compaction"]) for t in trials] == [(4, 9, True)] * 2
