from msgspec.structs import replace

from compact.history.context import context_of
from compact.history.cuts import Cut, NoCut, marked_cut_id
from compact.history.refs import resolve
from compact.history.situation import Situation
from compact.history.steps import Compaction
from compact.history.usage import Usage
from compact.policies.cliff import CliffSettings, decide
from tests.rigs.histories import history, step, tool


def reads(count, start=0):
    return [step(n, tool("Read", f"line {n}\n" * 600, file_path=f"/app/{n}.py")) for n in range(start, start + count)]


def cut_of(past, earlier=None, *, forced=True, pressure=0, **settings):
    return decide(Situation(context_of(past, earlier), forced=forced, pressure=pressure), CliffSettings(**settings))


def test_it_waits_for_the_threshold_and_says_so():
    past = history(*reads(20))
    assert "below the threshold of 126,000" in cut_of(past, forced=False).reason
    cut = cut_of(past, forced=False, threshold_tokens=20_000)
    assert cut.first_kept_id == "msg_17"
    assert marked_cut_id(cut.blocks[-1]) == cut.id


def test_older_steps_shrink_to_the_published_sizes():
    first = step(
        "a",
        tool("Write", "s" * 500, content="BODY", file_path="/app/new.py"),
        tool("Bash", "e" * 501, error=True, description="Test", command="pytest " + "x" * 400),
        thinking="t" * 400,
        text="said " * 200,
    )
    past = history(first, *reads(5))
    cut = cut_of(past)
    (block,) = cut.blocks
    assert "t" * 299 + "…" in block and "t" * 300 not in block
    assert "said " * 200 in block
    assert "call: Write /app/new.py\n" in block and "BODY" not in block
    assert f"call: Bash pytest {'x' * 137}…\n" in block
    assert "s" * 500 in block and "e" * 501 not in block
    stub = next(stub for stub in cut.stubs if resolve(past, stub) == "e" * 501)
    assert f"[result dropped: error, 501 characters, ref {stub.ref}]" in block


def test_the_previous_block_is_dropped_but_not_its_requests():
    steps = [step("rule", text="First words.", user="Never touch vendor/."), *reads(6)]
    first = cut_of(history(*steps))
    later = history(*steps, *reads(6, start=6))
    second, published = cut_of(later, first), cut_of(later, first, paper=True)
    assert "Read /app/1.py" in first.blocks[0] and "Read /app/1.py" not in second.blocks[0]
    assert any("First words." in resolve(later, stub) for stub in second.stubs)
    assert "Never touch vendor/." in second.blocks[0]
    assert "Never touch vendor/." not in published.blocks[0]


def test_a_fixed_prompt_near_the_threshold_does_not_cause_cut_after_cut():
    steps = [replace(s, usage=Usage(49_000 + 1_500 * n)) for n, s in enumerate(reads(6))]
    decision = cut_of(history(*steps), forced=False, threshold_tokens=50_000)
    assert isinstance(decision, NoCut)
    assert "minimum gain" in decision.reason and "49,000" in decision.reason
    assert isinstance(cut_of(history(*steps)), Cut)


def test_the_outline_has_a_size_limit_and_what_it_leaves_out_is_recallable():
    past = history(*(step(n, tool("Bash", f"out {n} " * 60, command="make")) for n in range(900)))
    cut = cut_of(past)
    assert len(cut.blocks[0]) < 13_000 * 3.2
    assert "out 896 " in cut.blocks[0] and "out 5 " not in cut.blocks[0]
    assert any("out 5 " in resolve(past, stub) for stub in cut.stubs)


def test_each_overflow_cuts_harder():
    past = history(*(replace(s, thinking="hm " * 200, text="so " * 200) for s in reads(12)))
    sizes = [cut_of(past, pressure=pressure).tokens_after for pressure in range(4)]
    assert sizes == sorted(set(sizes), reverse=True)


def test_a_tail_over_the_threshold_is_shortened():
    cut = cut_of(history(*reads(10)), forced=False, threshold_tokens=4_000)
    assert cut.first_kept_id == "msg_9"


def test_a_native_summary_and_the_requests_behind_it_outlast_two_cuts():
    steps = [step("rule", user="Always use tabs."), *reads(10)]
    native = (Compaction(3, 3, "We chose SQLite."),)
    first = cut_of(replace(history(*steps), compactions=native))
    second = cut_of(replace(history(*steps, *reads(6, start=10)), compactions=native), first)
    for cut in (first, second):
        assert "We chose SQLite." in cut.blocks[0] and "Always use tabs." in cut.blocks[0]


def test_ids_are_stable_and_differ_between_sessions_and_snapshots():
    one, other, longer = history(*reads(8)), history(*reads(8), id="session-2"), history(*reads(9))
    assert cut_of(one).id == cut_of(one).id
    assert len({cut_of(past).id for past in (one, other, longer)}) == 3


def test_too_short_a_session_is_not_cut():
    assert all(isinstance(cut_of(history(*reads(count))), NoCut) for count in range(4))
