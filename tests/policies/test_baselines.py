"""`mask` and `window`."""

import pytest

from compact.history.refs import resolve
from compact.history.situation import Budget
from tests.rigs.driving import Driver
from tests.rigs.histories import history, step, tool


def work(count, written_chars=10):
    """Each step is about 2,000 tokens."""
    return history(
        *(
            step(
                n,
                tool("Bash", f"OUT-{n:03};" * 800, error=n == 2, command=f"run {n} " + "x" * written_chars),
                text=f"Try {n}.",
            )
            for n in range(count)
        )
    )


def test_mask_keeps_words_and_calls_and_turns_old_results_into_stubs():
    past = work(45, written_chars=400)
    (made,) = Driver("mask").run(past).made
    assert len(made.history.steps) - made.first_kept == 10
    assert "Try 0." in made.text and "run 0 " + "x" * 400 in made.text and "OUT-" not in made.text
    stub = next(stub for stub in made.cut.stubs if resolve(past, stub) == "OUT-002;" * 800)
    assert f"[result dropped: error, 6,400 characters, ref {stub.ref}]" in made.text


def test_mask_appends_in_batches():
    cuts = [made.cut for made in Driver("mask").run(work(110)).made]
    assert [(len(cut.blocks), cut.opens_epoch) for cut in cuts] == [(1, True), (2, False), (3, False)]


def test_mask_drops_the_oldest_steps_when_the_masked_ones_outgrow_their_budget():
    made = Driver("mask", {"record_tokens": 2_500}).run(work(110)).made
    assert any(later.cut.opens_epoch for later in made[1:])
    assert "Try 0." not in made[-1].text and f"Try {made[-1].first_kept - 1}." in made[-1].text


def test_window_keeps_its_share_of_the_newest_steps_and_nothing_of_the_rest():
    first, second = Driver("window", {"threshold_tokens": 42_000}).run(work(35)).made
    assert (first.cut.first_kept_id, first.cut.newest_id, second.cut.newest_id) == ("msg_13", "msg_20", "msg_33")
    assert "Try" not in second.text and "steps 1–26 dropped" in second.text


@pytest.mark.parametrize("name", ["mask", "window"])
def test_a_long_session_stays_inside_the_window(name):
    made = Driver(name).run(work(300, written_chars=3_000)).made
    assert max(one.cut.tokens_before for one in made) < Budget().usable_tokens
    assert len(made[-1].history.steps) > 250
