from tests.hooks.sessions import cut_id_in, cut_positions, cuts_of, ours, work
from tests.rigs.anthropic import bash, text
from tests.rigs.claude_terminal import Terminal
from tests.rigs.program import wait_until


def test_the_interactive_client_is_cut_at_the_end_of_a_turn_and_again_after_clear(bare_claude, provider):
    bare_claude.compact("install", "claude", "--statusline")
    with Terminal(bare_claude, COMPACT_POLICY="cliff", COMPACT_THRESHOLD="26000") as terminal:
        terminal.wait_for("epoch 1")
        provider.play(*work(bare_claude, range(5)), [text("A long answer. " * 600)])
        terminal.say("Check the parts.")
        terminal.wait_for("compact: Cut ")
        terminal.wait_for("cache warm")
        terminal.wait_until_idle()
        assert cut_positions(provider.main) == []
        [transcript] = bare_claude.config.glob("projects/*/*.jsonl")

        provider.play([text("SECOND-ANSWER")])
        terminal.say("Go on.")
        terminal.wait_for("SECOND-ANSWER")
        terminal.wait_for("epoch 2 · cuts")
        terminal.wait_until_idle()
        assert [(cut.id, cut.route) for cut in cuts_of(transcript.stem)] == [(cut_id_in(provider.main[-1]), "live")]

        terminal.say("/clear")
        terminal.wait_for("epoch 1")
        provider.play(*work(bare_claude, range(10, 18)), [ours("recall", text=" line 5 ")], [text("THIRD-ANSWER")])
        terminal.say("Check the other parts.")
        screen = terminal.wait_for("THIRD-ANSWER")

    assert "compact: Cut " in screen
    assert "result dropped" not in screen
    assert "output 10 line 5" in provider.main[-1].results[-1]
    assert "output 0 line 5" not in provider.main[-1].results[-1]
    assert not provider.rejected


def test_words_typed_during_the_step_that_is_cut_at_are_sent_once_ever_after(claude, provider):
    steps, go_on = work(claude, range(12)), claude.project / "go-on"
    held = [bash("until [ -e go-on ]; do sleep 0.1; done; cat out5.txt")]
    provider.play(*steps[:4], held, *steps[5:], [text("THE-ANSWER")])
    with Terminal(claude, COMPACT_POLICY="cliff", COMPACT_THRESHOLD="24000") as terminal:
        terminal.say("Check the parts.")
        wait_until(lambda: len(provider.main) == 5)
        terminal.say("Leave the tests alone.")
        wait_until(
            lambda: any("Leave the tests" in path.read_text() for path in claude.config.glob("projects/*/*.jsonl"))
        )
        go_on.touch()
        terminal.wait_for("THE-ANSWER")
    first, *later = cut_positions(provider.main)
    assert (first, bool(later), provider.rejected) == (5, True, [])
    assert {request.text.count("Leave the tests alone.") for request in provider.main[5:]} == {1}
