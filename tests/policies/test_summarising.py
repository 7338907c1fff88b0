"""`summary`, `async`, `pec` and `apec`."""

from itertools import pairwise

import msgspec
import pytest
from msgspec.structs import replace

from compact.history.context import context_of
from compact.history.cuts import Cut, NoCut, Summary, SummaryRequest
from compact.history.situation import Budget, Situation
from compact.history.steps import Compaction
from compact.policies.apec import APEC, ApecSettings
from compact.policies.summary_cycle import hard_threshold, soft_threshold
from compact.policies.summary_source import entries_in
from tests.rigs.driving import Driver
from tests.rigs.histories import history, step, tool

ALL = ["summary", "async", "pec", "apec"]


def reads(count):
    """Each step is about 4,000 tokens. The default thresholds are reached at 21 and 38 steps."""
    return history(*(step(n, tool("Read", f"{n:07}\n" * 1_600, file_path=f"/app/{n}.py")) for n in range(count)))


def numbered(request):
    return f"Notes up to {request.first_kept_id}."


def covered(request):
    return sorted({entry.step for entry in entries_in(request.text)} - {0})


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, (136_000, 244_800)), ({"threshold_tokens": 50_000}, (50_000, 90_000))],
)
def test_thresholds_are_shares_of_the_window_less_the_output_reserve(options, expected):
    situation, settings = Situation(context_of(reads(1)), Budget(400_000, 128_000)), ApecSettings(**options)
    assert (soft_threshold(situation, settings), hard_threshold(situation, settings)) == expected


def test_a_soft_threshold_above_the_hard_one_is_refused():
    with pytest.raises(msgspec.ValidationError, match="hard_share"):
        msgspec.convert({"soft_share": 0.95}, ApecSettings)


@pytest.mark.parametrize(("name", "blocking"), [("summary", True), ("async", False), ("pec", True), ("apec", False)])
def test_the_summary_is_asked_for_at_the_soft_threshold(name, blocking):
    assert not Driver(name).run(reads(20)).requests
    (request,) = Driver(name).run(reads(21)).requests
    assert (request.blocking, request.max_tokens, request.first_kept_id) == (blocking, 20_000, "msg_17")
    assert covered(request) == list(range(1, 18))


@pytest.mark.parametrize(
    ("options", "tail_steps"),
    [({"retained_tokens": 29_000}, 2), ({"max_tail_share": 0.16}, 3), ({"min_tail_tokens": 33_000}, 8)],
)
def test_the_tail_is_what_the_summary_leaves_of_the_retained_total_within_its_clamp(options, tail_steps):
    assert Driver("apec", options).decide(reads(21)).first_kept_id == f"msg_{21 - tail_steps}"


@pytest.mark.parametrize("name", ["async", "apec"])
def test_steps_made_while_the_summary_is_written_stay_whole(name):
    driver = Driver(name, delay_steps=5).run(reads(26))
    (request,), (made,) = driver.requests, driver.made
    assert (made.cut.id, made.cut.first_kept_id, made.cut.newest_id) == (request.id, "msg_17", "msg_25")


@pytest.mark.parametrize("name", ["async", "apec"])
def test_at_the_hard_threshold_a_late_summary_gives_way_to_a_blocking_one(name):
    driver = Driver(name, delay_steps=100).run(reads(38))
    late, blocking = driver.requests
    assert not late.blocking and blocking.blocking
    assert [made.cut.id for made in driver.made] == [blocking.id]


@pytest.mark.parametrize("name", ["apec", "pec"])
def test_apec_appends_a_summary_of_each_segment(name):
    driver = Driver(name, write=numbered).run(reads(100))
    cuts = [made.cut for made in driver.made]
    assert [cut.opens_epoch for cut in cuts] == [True, False, False, False, False]
    assert all(later.blocks[:-1] == earlier.blocks for earlier, later in pairwise(cuts))
    assert [n for request in driver.requests for n in covered(request)] == list(
        range(1, driver.made[-1].first_kept + 1)
    )
    assert "Notes up to" not in driver.requests[-1].text


@pytest.mark.parametrize("name", ["summary", "async"])
def test_summary_folds_the_previous_summary_into_the_next(name):
    driver = Driver(name, write=numbered).run(reads(45))
    first, second = driver.requests
    assert numbered(first) in second.text and covered(second)[0] == covered(first)[-1] + 1
    assert driver.cut.opens_epoch and numbered(first) not in driver.made[-1].text


def test_full_blocks_wait_for_the_hard_threshold_and_then_become_one_summary():
    driver = Driver("apec", {"blocks_tokens": 8_000}, write=lambda request: numbered(request) + " word" * 3_000)
    driver.run(reads(60))
    assert "the summaries are full" in driver.decide(reads(60)).reason
    for count in range(61, 75):
        driver.decide(reads(count))
    first, second, everything = driver.requests
    assert [made.cut.opens_epoch for made in driver.made] == [True, False, True]
    assert everything.blocking and driver.made[-1].cut.tokens_before >= 151_200
    assert numbered(first) in everything.text and numbered(second) in everything.text
    assert len(driver.cut.blocks) == 1


@pytest.mark.parametrize("name", ALL)
def test_summaries_of_the_greatest_length_never_fill_the_window(name):
    driver = Driver(name, write=lambda request: "word " * 100_000).run(reads(250))
    assert max(made.cut.tokens_before for made in driver.made) < Budget().usable_tokens
    assert len(driver.requests) < 40


@pytest.mark.parametrize("change", ["rewind", "another cut", "another policy"])
def test_a_stale_summary_is_not_used(change):
    past = reads(25)
    request, cut = Driver("apec").decide(past), None
    if change == "rewind":
        past = replace(past, steps=(*past.steps[:15], *(replace(s, id=f"new_{s.id}") for s in past.steps[15:])))
    elif change == "another cut":
        cut = Driver("window").decide(past)
    else:
        request = replace(request, policy="async")
    decision = APEC.decide(Situation(context_of(past, cut), summary=Summary(request, "Stale.")), ApecSettings())
    assert not isinstance(decision, Cut)


def test_after_another_policys_cut_the_steps_that_it_dropped_are_summarised_too():
    driver = Driver("pec")
    driver.cut = Driver("window").decide(reads(25))
    assert driver.decide(reads(40)).opens_epoch
    assert covered(driver.requests[0])[0] == 1


def test_the_assistants_own_summary_is_kept_and_its_steps_are_not_summarised_again():
    driver = Driver("summary")
    driver.decide(replace(reads(40), compactions=(Compaction(10, 10, "What came first."),)))
    assert "What came first." in driver.made[0].text and covered(driver.requests[0])[0] == 11


@pytest.mark.parametrize("name", ALL)
def test_a_forced_cut_waits_for_its_summary_and_an_overflow_leaves_one_step(name):
    assert Driver(name).decide(reads(8), forced=True).first_kept_id == "msg_4"
    assert Driver(name).decide(reads(8), pressure=1).first_kept_id == "msg_7"


def test_no_summary_is_paid_for_if_its_cut_would_gain_too_little():
    past = history(*reads(4).steps, request="x" * 300_000)
    assert isinstance(Driver("apec", {"min_gain_share": 0.05}).decide(past), SummaryRequest)
    refused = Driver("apec").decide(past)
    assert isinstance(refused, NoCut) and "minimum gain" in refused.reason


@pytest.mark.parametrize(("summariser", "label"), [("extractive", "Extractive summary"), ("m-1", "by m-1")])
def test_the_block_says_who_wrote_the_summary(summariser, label):
    summary = Summary(Driver("apec").decide(reads(21)), "Notes.", summariser)
    assert label in APEC.decide(Situation(context_of(reads(21)), summary=summary), ApecSettings()).blocks[0]
