import json
import sys
from functools import cache
from os.path import commonprefix
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.history.steps import Compaction, Message
from compact.history.usage import Usage
from compact.locations import config_file
from compact.policies import POLICIES
from compact.simulation import simulate_history, totals
from compact.simulation.forecast import forecast
from compact.simulation.replay import Setup
from compact.workspace import open_workspace
from tests.rigs.histories import history, step, tool
from tests.rigs.openai import OpenAI
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import MODEL, long_session

FIXED, HEAD, GROWTH = 20_000, 12_000, 2_000
ROUTES = ("proxy", "live")
READ_USD, WRITE_USD, OUTPUT_USD = 0.5e-6, 6.25e-6, 25e-6


def recorded(count, calls=None, *, pause_before=(), model=MODEL):
    """Each step adds 2,000 tokens. The cache holds, except over an hour's pause before the given steps."""
    steps, at = [], 1.79e9
    for n in range(count):
        at += 4_000 if n in pause_before else 10
        prompt = FIXED + GROWTH * n
        read = HEAD if n == 0 or n in pause_before else prompt - GROWTH
        usage = Usage(0, 100, read, prompt - read) if "claude" in model else Usage(prompt - read, 100, read)
        call = (calls or {}).get(n) or tool("Bash", "plain output\n" * 490, command="make")
        steps.append(step(n, call, user="Go on." if n + 1 in pause_before else None, at=at, model=model, usage=usage))
    return history(*steps)


def simulated(past, policy, route="live", **flags):
    cuts = []
    with open_workspace(**flags) as workspace:
        simulation = simulate_history(workspace, past, [policy], Setup(route, on_cut=lambda *cut: cuts.append(cut)))
    return simulation, simulation.outcomes[0], cuts


def test_without_cuts_the_cost_is_the_real_bill():
    past = recorded(30, pause_before=[10])
    after_native = [replace(s, id=f"later_{s.id}") for s in recorded(5).steps]
    past = replace(past, steps=(*past.steps, *after_native), compactions=(Compaction(30, 30, "Summary."),))
    simulation, outcome, _ = simulated(past, "none")
    assert outcome.cost_usd == pytest.approx(simulation.bill_usd)
    assert (outcome.curve, outcome.native_compactions, outcome.misses) == (simulation.curve, 1, 0)


@pytest.mark.parametrize(("model", "surviving"), [(MODEL, HEAD), ("gpt-5.4", FIXED - FIXED % 128)])
def test_a_cut_is_billed_by_the_providers_cache_rules(model, surviving):
    simulation, outcome, _ = simulated(recorded(21, model=model), "cliff", threshold_tokens=59_000)
    assert outcome.cut_calls == [20]
    with open_workspace() as workspace:
        prices = workspace.prices.prices(model, at=1.79e9)
    uncut = 58_000 * prices.cache_read + GROWTH * prices.cache_write
    cut = surviving * prices.cache_read + (outcome.curve[20] - surviving) * prices.cache_write
    assert outcome.cost_usd - simulation.bill_usd == pytest.approx((cut - uncut) / 1e6)
    assert totals([simulation])[0].saving_usd < 0


def test_a_prefix_cache_also_keeps_the_start_that_two_blocks_share():
    _, outcome, cuts = simulated(recorded(45, model="small.gguf"), "window", threshold_tokens=59_000)
    shared = len(commonprefix([cut.blocks[0] for cut, _ in cuts])) / 3.2  # noqa: RUF071
    assert len(cuts) == 2 and shared > 100
    rewritten = sum(outcome.curve[index] - FIXED for index in outcome.cut_calls) - shared
    assert outcome.uncached_tokens == pytest.approx(FIXED - HEAD + 42 * GROWTH + rewritten, abs=1)


def test_a_session_whose_first_call_was_not_measured_is_still_cut():
    past = recorded(30)
    past = replace(past, steps=(replace(past.steps[0], usage=None), *past.steps[1:]))
    assert simulated(past, "cliff", threshold_tokens=59_000)[1].cut_calls == [20]


def test_a_dropped_name_is_a_miss_and_is_charged_as_a_reread():
    listing = tool("Bash", "RetryBudget\n" + "plain output\n" * 490, command="ls")

    def outcome(last_command, policy="cliff"):
        past = recorded(25, {2: listing, 24: tool("Bash", command=last_command)})
        return simulated(past, policy, threshold_tokens=59_000)[1]

    guessed, missed = outcome("grep NeverSeenBefore"), outcome("grep RetryBudget")
    assert (guessed.misses, missed.misses, outcome("grep RetryBudget", "auto").misses) == (0, 1, 0)
    reread_usd = missed.curve[-1] * READ_USD + GROWTH * WRITE_USD + 100 * OUTPUT_USD
    assert missed.cost_usd - guessed.cost_usd == pytest.approx(reread_usd)


def test_an_edit_of_a_dropped_line_is_a_miss():
    line = "return the first of these values"
    calls = {
        2: tool("Read", f"1\t{line}\n" + "2\t\n" * 300, file_path="/a"),
        24: tool("Edit", file_path="/a", old_string=line, new_string="pass"),
    }
    assert simulated(recorded(25, calls), "cliff", threshold_tokens=59_000)[1].misses == 1


@pytest.mark.parametrize("policy", sorted(set(POLICIES) - {"none"}))
def test_no_decision_sees_what_came_after_it(policy):
    past = recorded(70, pause_before=[33])
    _, outcome, cuts = simulated(past, policy, threshold_tokens=60_000)
    assert len(cuts) >= 2
    index = outcome.cut_calls[1]
    other = replace(past.steps[index], usage=Usage(900_000), model="other", calls=(), after=(Message("user", "No."),))
    assert simulated(replace(past, steps=(*past.steps[:index], other)), policy, threshold_tokens=60_000)[2] == cuts[:2]


def test_the_boundary_route_cuts_only_after_a_pause_that_outlasts_the_cache():
    assert simulated(recorded(60, pause_before=[40]), "auto", "boundary")[1].cut_calls == [40]
    assert simulated(recorded(60), "auto", "boundary")[1].cut_calls == []


def test_live_cuts_keep_the_distance_that_claude_code_requires():
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text("[policies.cliff]\nmin_gain_share = 0\nkeep_steps = 1\n")
    calls = simulated(recorded(14), "cliff", threshold_tokens=1_000)[1].cut_calls
    assert calls == [2, 5, 8, 11]


def test_a_context_that_outgrows_the_window_is_compacted_by_the_assistant():
    first = recorded(60)
    later = [replace(s, id=f"later_{s.id}") for s in recorded(60).steps]
    ours = (Compaction(60, 59, "Ours.", cut_id="0" * 12),)
    outcome = simulated(replace(first, steps=(*first.steps, *later), compactions=ours), "none")[1]
    assert outcome.native_compactions == 1 and 168_000 < max(outcome.curve) < 172_000


def test_a_summary_that_is_never_consumed_is_still_charged():
    simulation, outcome, _ = simulated(recorded(21), "async", threshold_tokens=59_000)
    assert (outcome.cuts_started, outcome.cuts_consumed, outcome.blocking_seconds) == (1, 0, 0)
    assert outcome.cost_usd > simulation.bill_usd
    blocking = simulated(recorded(21), "summary", threshold_tokens=59_000)[1]
    assert (blocking.cuts_consumed, blocking.blocking_summaries, blocking.blocking_seconds) == (1, 1, None)


def test_a_continuation_is_charged_as_a_read_of_the_cache():
    def summary_input_usd(policy, route):
        return simulated(recorded(21), policy, route, threshold_tokens=59_000)[1].parts_usd["summary_input"]

    follow_up_usd = pytest.approx(0.001, abs=0.001)
    assert summary_input_usd("async", "proxy") - 60_000 * READ_USD == follow_up_usd
    assert summary_input_usd("summary", "proxy") - 58_000 * READ_USD - GROWTH * WRITE_USD == follow_up_usd


def test_only_the_proxy_keeps_appended_blocks_in_the_cache():
    (_, proxied, cuts), (_, live, _) = (simulated(recorded(38), "pec", r, threshold_tokens=59_000) for r in ROUTES)
    assert [cut.opens_epoch for cut, _ in cuts] == [True, False]
    kept = (live.parts_usd["cache_writes"] - proxied.parts_usd["cache_writes"]) / WRITE_USD
    assert kept == pytest.approx(FIXED - HEAD + len(cuts[0][0].blocks[0]) / 3.2, rel=0.02)
    assert sum(proxied.parts_usd.values()) == pytest.approx(proxied.cost_usd)


@pytest.mark.parametrize("policy", ["summary", "async", "apec", "pec", "mask", "window", "cliff"])
def test_every_policy_acts_at_its_published_size_on_a_large_window(policy):
    outcome = simulated(recorded(100), policy, window_tokens=1_000_000)[1]
    assert outcome.cut_calls and max(outcome.curve) < (202_000 if policy == "cliff" else 160_000)


def test_a_summary_overlaps_work_but_not_a_wait_for_the_user():
    def share(policy, **pauses):
        return totals([simulated(recorded(30, **pauses), policy, threshold_tokens=59_000)[0]])[0].overlapped_share

    assert [share("async"), share("async", pause_before=[21]), share("summary")] == [pytest.approx(1), 0, 0]


def test_the_providers_clearing_keeps_three_results_and_rewrites_the_cache():
    past = recorded(45, {2: tool("Bash", "RetryBudget\n" * 500), 44: tool("Bash", command="grep RetryBudget")})
    with open_workspace() as workspace:
        cleared = simulate_history(workspace, past, ["none"], Setup(with_clearing=True)).clearing
    # Each of the 37 older steps keeps its 100 tokens of output, and a placeholder.
    assert cleared.curve[39:41] == [98_000, FIXED + 37 * 110 + 3 * GROWTH]
    assert cleared.parts_usd["cache_writes"] / WRITE_USD == pytest.approx(
        FIXED + 43 * GROWTH + cleared.curve[40] - 2 * HEAD
    )
    assert cleared.misses == 1


def test_an_unknown_price_or_usage_is_unknown():
    unpriced = recorded(60, model="claude-of-tomorrow")
    unmeasured = history(*(replace(s, usage=None) for s in recorded(60).steps))
    for past in (unpriced, unmeasured):
        (total,) = totals([simulated(past, "auto")[0]])
        assert (total.cost_usd, total.saving_percent, total.priced_sessions) == (None, None, 0)
        assert total.cuts_consumed


def test_the_command_compares_all_policies_and_says_what_it_measures():
    transcript = long_session(60)
    before = transcript.path.read_bytes()
    output = compact("simulate").stdout
    assert all(words in " ".join(output.split()) for words in ("real bill", "not task success", "focus (inferred)"))
    rows = {row["policy"]: row for row in compact_json("simulate", "last")["policies"]}
    assert list(rows) == list(POLICIES)
    assert rows["auto"]["saving_usd"] > 0 == round(rows["none"]["saving_usd"], 9)
    assert transcript.path.read_bytes() == before
    with open_workspace() as workspace:
        assert forecast(workspace).saving_usd == rows["auto"]["saving_usd"]


def test_the_trace_of_a_path_names_the_providers_calls_and_leaves_the_ledger_alone(tmp_path):
    transcript = long_session(60, folder=tmp_path / "elsewhere")
    long_session(3)
    cuts = list(map(json.loads, compact("simulate", transcript.path, "--trace").stdout.splitlines()))
    positions = adapter_named("claude").read(transcript.session).positions
    assert cuts and all(list(cut) == ["before_call", "first_kept_call", "blocks"] for cut in cuts)
    assert all(positions[cut["first_kept_call"]] < positions[cut["before_call"]] for cut in cuts)
    with open_workspace() as workspace:
        assert workspace.ledger.sessions.all() == []


def test_the_configured_summariser_is_called_only_when_asked():
    long_session(40)
    arguments = ("simulate", "last", "--policy", "summary", "--threshold", 60_000)
    with OpenAI() as provider:
        config_file().parent.mkdir(parents=True, exist_ok=True)
        config_file().write_text(f'[summariser]\nkind = "openai"\nmodel = "gpt-5.4"\nurl = "{provider.url}/v1"\n')
        compact(*arguments)
        assert provider.requests == []
        (row,) = compact_json(*arguments, "--call-summariser")["policies"]
        assert len(provider.requests) == row["summaries"] == 1 and row["blocking_seconds"] > 0


def test_shorter_summaries_leave_less_to_write_and_to_evaluate():
    long_session(40)
    arguments = ("simulate", "last", "--policy", "summary", "--threshold", 60_000)
    (usual,), (short,) = (compact_json(*arguments, *more)["policies"] for more in ((), ("--summary-tokens", 40)))
    assert usual["summaries"] == short["summaries"] == 1
    assert 0 < short["parts_usd"]["summary_output"] < usual["parts_usd"]["summary_output"] / 2
    assert short["uncached_tokens"] < usual["uncached_tokens"]


def test_mistakes_get_a_message():
    assert "Leave it out" in compact("simulate", "--call-summariser", "--summary-tokens", 40, status=2).stderr
    assert "No session" in compact("simulate").stderr
    assert "no policy 'best'" in compact("simulate", "--policy", "best", status=1).stderr
    assert "one policy" in compact("simulate", "--trace", "--policy", "auto", "--policy", "mask", status=2).stderr
    assert "needs a model" in compact("simulate", "--call-summariser", status=1).stderr


def test_auto_meets_its_targets_by_the_independent_judges(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "tools")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import footing
    import judge

    @cache
    def traced(path):
        return SimpleNamespace(stdout=compact("simulate", path, "--policy", "auto", "--trace").stdout)

    # Both tools start the program for each session. One replay, in this process, serves the two.
    replayer = SimpleNamespace(run=lambda command, **_: traced(command[0]), PIPE=None)
    for module in (judge, footing):
        monkeypatch.setattr(module, "subprocess", replayer)
    score, kept = judge.score_command(shared / "corpus", []), footing.score_command(shared / "corpus", [])
    assert score["wary"] >= 37 and score["misses"] <= 2.5 and score["cuts"] <= 100 and not score["dearer"]
    targets = {"answer": 98, "plan": 98, "skills": 98, "asked": 90, "notes": 90, "reports": 70}
    assert {kind: kept[kind] for kind, target in targets.items() if kept[kind] < target} == {}
