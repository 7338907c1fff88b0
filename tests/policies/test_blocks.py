import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.history.context import context_of
from compact.history.cuts import marked_cut_id
from compact.history.situation import Situation
from compact.policies.blocks import Passage, build_cut, header, inline, quoted
from tests.rigs.histories import history, step, tool


@given(st.text(st.sampled_from("ab \n\r\v\f\x1c\x85\u2028\u2029")))
def test_outside_text_never_starts_a_line(text):
    assert all(line.startswith("  ") for line in quoted(text).splitlines() if line)
    assert len(inline(text).splitlines()) <= 1


@pytest.mark.parametrize(
    "tag",
    [
        "<user-message>",
        "</user-message>",
        "x< /USER-MESSAGE >",
        "＜user-message＞",
        "<\u200buser-message>",
        "<user>",
        "<system-reminder>",
        "<command-name>",
        "<environment_context>",
        "<INSTRUCTIONS>",
        "<|im_start|>",
    ],
)
def test_look_alike_tags_are_defused(tag):
    for shown in (quoted(tag), inline(f"/tmp/{tag}")):
        assert "<" not in shown and "＜" not in shown


@pytest.mark.parametrize("code", ["Promise<User>", "Vec<System, 3>", "<div>", "<UserMenu />", "a < b", "\tif x:"])
def test_code_stays_as_it_is(code):
    assert quoted(code) == f"  {code}"


def test_an_appended_block_leaves_the_earlier_ones_as_they_are():
    past = history(*(step(n, tool("Bash", "x" * 9_000)) for n in range(9)))
    first = build_cut(Situation(context_of(past)), "test", [Passage("One.")], 4, "")
    second = build_cut(Situation(context_of(past, first)), "test", [Passage("Two.")], 8, "", append=True)
    assert second.blocks == (
        f"{header(Situation(context_of(past)))}\n\nOne.\n[compact cut {first.id}]",
        f"Two.\n[compact cut {second.id}]",
    )
    assert (first.opens_epoch, second.opens_epoch) == (True, False)
    assert marked_cut_id(second.blocks[-1]) == second.id != first.id


def test_even_a_forced_cut_must_gain_something():
    situation = Situation(context_of(history(step(1, text="Hi."), step(2, text="Bye."))), forced=True)
    assert "any smaller" in build_cut(situation, "test", [], 1, "").reason
