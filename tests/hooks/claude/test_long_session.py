"""One scripted session of 150 steps under each policy, with the real client, and the provider's bill as the judge."""

import json
import os
import re
from dataclasses import dataclass
from unittest import mock

import pytest

from tests.hooks.sessions import cut_id_in, cut_positions, cuts_of, ours, output_of, wait_for_workers, work
from tests.rigs.anthropic import Provider, bash, text
from tests.rigs.claude import Claude

pytestmark = pytest.mark.slow
STEPS, SPAN_STEPS, RECALLED_STEP = 150, 15, 3
THRESHOLDS = {"cliff": "60000", "apec": "60000"}
"""The model has a window of a million tokens, which this session would not fill enough for these two to act."""


@dataclass
class Run:
    provider: Provider
    cuts: list
    saving_usd: float
    resumed_at: int
    recalled: str


def script(claude, policy, numbers):
    if policy != "focus":
        return work(claude, numbers)
    replies = []
    for first in numbers[::SPAN_STEPS]:
        lesson = {"tried": f"Read the parts from {first}.", "learned": f"Part {first} is sound.", "outcome": "Done."}
        span = work(claude, range(first, first + SPAN_STEPS))
        replies += [[ours("start_focus", goal=f"Check from part {first}")], *span, [ours("complete_focus", **lesson)]]
    return replies


def recall_by_text_then_ref():
    def by_ref(request):
        return [ours("recall", ref=re.search(r"ref (\w+), step \d+, result of Bash", request.results[-1])[1])]

    return [[ours("recall", text=f"output {RECALLED_STEP} line 50 ")], by_ref]


def reading_again(provider, needed_parts):
    """An agent that needs the last few parts in view, and before anything else reads again each that is not."""
    newest = -1

    def answer(request):
        nonlocal newest
        if request.thread == "main":
            newest = max([newest, *map(int, re.findall(r"output (\d+) line 99 ", request.text))])
            for number in range(max(newest + 1 - needed_parts, 0), newest + 1):
                if any(f"output {number} line {line} of" not in request.text for line in (0, 50, 99)):
                    return [bash(f"cat out{number}.txt")]
        return provider.scripted(request)

    return answer


def run_under(policy, folder, needed_parts=0):
    variables = {"HOME": str(folder), "COMPACT_HOME": str(folder / "compact"), "PATH": os.environ["PATH"]}
    with Provider() as provider, mock.patch.dict(os.environ, variables, clear=True):
        provider.play(*[[text(f"<notes>{'The parts read so far are sound. ' * 100}</notes>")]] * 20, thread="side")
        provider.answer = reading_again(provider, needed_parts)
        claude = Claude(provider, COMPACT_POLICY=policy, COMPACT_THRESHOLD=THRESHOLDS.get(policy, ""))
        assert claude.compact("install", "claude").returncode == 0
        provider.play(*script(claude, policy, range(120)))
        session = claude.ask("Check every part. Never edit the vendor folder.").session
        wait_for_workers(folder)

        resumed_at = len(provider.main)
        provider.play(*script(claude, policy, range(120, STEPS)), *recall_by_text_then_ref() * (policy != "none"))
        assert claude.ask("Now the rest.", resume=session).result["result"] == "OK."
        wait_for_workers(folder)
        totals = json.loads(claude.compact("report", session, "--json").stdout)["totals"]
        assert totals["cost_usd"] + totals["summariser_cost_usd"] == pytest.approx(provider.bill_usd, rel=0.02)
        return Run(provider, cuts_of(session), totals["cut_saving_usd"], resumed_at, provider.main[-1].results[-1])


@pytest.fixture(scope="module")
def uncut(tmp_path_factory):
    return run_under("none", tmp_path_factory.mktemp("none"))


def test_without_a_policy_nothing_is_cut_and_our_tools_count_as_a_cost(uncut):
    assert not uncut.provider.rejected
    assert cut_positions(uncut.provider.main) == []
    assert len(uncut.provider.main) == STEPS + 2
    assert -0.01 * uncut.provider.bill_usd < uncut.saving_usd < 0


@pytest.fixture(scope="module")
def under_auto(tmp_path_factory):
    return run_under("auto", tmp_path_factory.mktemp("auto"))


def test_an_agent_that_reads_again_what_it_lost_is_charged_for_it_and_cut_less(uncut, under_auto, home):
    run = run_under("auto", home, needed_parts=10)
    billed_saving_usd = uncut.provider.bill_usd - run.provider.bill_usd
    cuts, usual_cuts = (len(cut_positions(each.provider.main)) for each in (run, under_auto))
    print(f"\n{cuts} cuts against {usual_cuts}, saving ${billed_saving_usd:.3f} billed, ${run.saving_usd:.3f} reported")
    assert len(run.provider.main) > len(under_auto.provider.main)
    assert 0 < cuts < usual_cuts
    assert run.saving_usd == pytest.approx(billed_saving_usd, rel=0.1)


@pytest.mark.parametrize("policy", ["cliff", "auto", "apec", "focus"])
def test_cuts_hold_and_the_reported_saving_matches_the_bills(policy, uncut, home, request):
    run = request.getfixturevalue("under_auto") if policy == "auto" else run_under(policy, home)
    requests, billed_saving_usd = run.provider.main, uncut.provider.bill_usd - run.provider.bill_usd
    positions = cut_positions(requests)
    print(
        f"\n{policy}: {len(positions)} cuts, peak {max(request.prompt_tokens for request in requests):,} tokens, "
        f"bill ${run.provider.bill_usd:.2f} against ${uncut.provider.bill_usd:.2f}, "
        f"saving ${billed_saving_usd:.3f} billed and ${run.saving_usd:.3f} reported"
    )

    assert not run.provider.rejected
    assert all(request.thread != "compaction" for request in run.provider.requests)
    assert sum(position < run.resumed_at for position in positions) >= 2
    assert [cut.id for cut in run.cuts if cut.state == "consumed"] == [cut_id_in(requests[at]) for at in positions]
    assert all("Never edit the vendor folder." in request.text for request in requests)

    assert cut_id_in(requests[run.resumed_at])
    assert output_of(RECALLED_STEP) not in requests[run.resumed_at].text
    assert run.recalled == output_of(RECALLED_STEP)
    assert billed_saving_usd > 0
    assert run.saving_usd == pytest.approx(billed_saving_usd, rel=0.1)
    summaries = [request for request in run.provider.requests if request.thread == "side"]
    assert bool(summaries) == (policy == "apec")
    assert all(request.usage["cache_read_input_tokens"] > 0.9 * request.prompt_tokens for request in summaries)
