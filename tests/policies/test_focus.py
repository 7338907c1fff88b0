import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.history.cuts import NoCut
from compact.policies.focus_spans import declared_spans, inferred_spans, reminder_due
from tests.rigs.driving import Driver
from tests.rigs.histories import history, step, tool


def session(script, prefix="mcp__plugin_compact_compact__"):
    """A step for each word: `(` starts a span, `)` completes one, `w` reads a file and `.` only speaks."""

    def calls(n, sign):
        return {
            "(": [tool(f"{prefix}start_focus", goal=f"GOAL-{n}")],
            ")": [tool(f"{prefix}complete_focus", tried="Read it.", learned=f"LESSON-{n}", outcome="Solved.")],
            "w": [tool("Read", f"BODY-{n};" * 500, file_path=f"/app/{n}.py")],
            ".": [],
        }[sign]

    words = enumerate(script.split())
    return history(*(step(n, *(c for sign in word for c in calls(n, sign)), text="On it.") for n, word in words))


def ranges(past):
    return [(span.first, span.end) for span in declared_spans(past.steps)]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("w ( w w ) w", [(1, 5)]),
        ("( w ( w ) w )", [(2, 5), (0, 7)]),
        ("( w ( w ) w", [(2, 5)]),
        ("( w )( w )", [(0, 3), (2, 5)]),
        ("( w w", []),
        ("( ) () w", [(0, 0), (2, 2)]),
        ("w w ) w", [(2, 2)]),
        ("( w w) w", [(0, 2)]),
    ],
    ids=["plain", "nested", "outer unclosed", "back to back", "unclosed", "empty", "never started", "unseen result"],
)
def test_spans(script, expected):
    assert ranges(session(script)) == ranges(session(script, prefix="")) == expected


def test_a_completion_that_failed_or_says_nothing_drops_nothing():
    start, work, _ = session("( w )").steps
    for completion in (tool("complete_focus", error=True, learned="It."), tool("complete_focus", learned=" ")):
        assert ranges(history(start, work, step(2, completion))) == []


def test_calls_from_a_codex_script_count():
    start = tool("exec", input='await tools.mcp__compact__start_focus({goal: "Find it"})')
    work = tool("exec", input='await tools.exec_command({cmd: "ls"})')
    complete = tool("exec", input="""await tools.mcp__compact__complete_focus({"learned": 'In a.py', outcome: `ok`})""")
    (span,) = declared_spans([step(0, start), step(1, work), step(2, complete)])
    assert (span.first, span.end, span.notes) == (0, 3, {"goal": "Find it", "learned": "In a.py", "outcome": "ok"})


def test_a_span_goes_at_once_and_only_once_while_other_steps_stay():
    (made,) = Driver("focus").run(session("w ( w w ) w w")).made
    knowledge, rest = made.cut.blocks
    assert made.cut.newest_id == "msg_4"
    assert "GOAL-1" in knowledge and "LESSON-4" in knowledge
    assert "BODY-0;" * 500 in rest and "BODY-2" not in made.text


def test_lessons_last_and_an_outer_span_takes_what_its_inner_one_left():
    inner, outer, last = Driver("focus").run(session("( w ( w ) w ) ( w )")).made
    assert "BODY-1" in inner.text and "BODY-3" not in inner.text
    assert "BODY" not in outer.text
    assert last.text.index("LESSON-4") < last.text.index("LESSON-6") < last.text.index("LESSON-9")


def test_past_their_budget_the_oldest_lessons_become_a_stub():
    text = Driver("focus", {"knowledge_tokens": 100}).run(session("( w ) " * 5)).made[-1].text
    assert "LESSON-14" in text and "LESSON-2" not in text and "with the notes on 3 of the spans" in text


def test_without_a_span_or_below_a_configured_threshold_it_cuts_only_when_forced():
    assert isinstance(Driver("focus").decide(session("( ) w w w w w w w w")), NoCut)
    assert isinstance(Driver("focus", {"threshold_tokens": 50_000}).decide(session("( w w )")), NoCut)
    cut = Driver("focus").decide(session("w " * 20), forced=True)
    assert cut.tokens_after < 0.6 * cut.tokens_before


def test_the_reminder_follows_every_fifteen_calls_without_a_completion():
    steps = session("( " + "w " * 31 + ") " + "ww " * 9).steps
    assert [count for count in range(len(steps) + 1) if reminder_due(steps[:count])] == [16, 31, 41]


def test_inferred_spans_are_marked_and_must_be_asked_for():
    past = session("w " * 20)
    assert not Driver("focus").run(past).made
    (made,) = Driver("focus", {"infer_spans": True}).run(past).made
    assert "inferred" in made.cut.reason and "inferred" in made.cut.blocks[0] and "/app/14.py" in made.text


@given(st.lists(st.sampled_from(["w", "w", "ww", "."]), max_size=60), st.integers(0, 60))
def test_inference_never_looks_ahead(words, count):
    steps = session(" ".join(words)).steps
    assert inferred_spans(steps[:count]) == [span for span in inferred_spans(steps) if span.closed_at < count]
