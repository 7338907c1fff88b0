from tests.hooks.sessions import cut_id_in, cut_positions, cuts_of, ours, work
from tests.rigs.anthropic import text
from tests.rigs.claude_terminal import Terminal


def test_the_interactive_client_is_cut_at_the_end_of_a_turn_and_again_after_clear(bare_claude, provider):
    bare_claude.compact("install", "claude", "--statusline")
    with Terminal(bare_claude, COMPACT_POLICY="cliff", COMPACT_THRESHOLD="26000") as terminal:
        terminal.wait_for("epoch 1")
        provider.play(*work(bare_claude, range(5)), [text("A long answer. " * 600)])
        terminal.say("Check the parts.")
        assert "cache warm" in terminal.wait_for("cliff cut")
        assert cut_positions(provider.main) == []
        [transcript] = bare_claude.config.glob("projects/*/*.jsonl")

        provider.play([text("SECOND-ANSWER")])
        terminal.say("Go on.")
        terminal.wait_for("SECOND-ANSWER")
        terminal.wait_for("epoch 2 · cuts")
        assert [(cut.id, cut.route) for cut in cuts_of(transcript.stem)] == [(cut_id_in(provider.main[-1]), "live")]

        terminal.say("/clear")
        terminal.wait_for("epoch 1")
        provider.play(*work(bare_claude, range(10, 18)), [ours("recall", text=" line 5 ")], [text("THIRD-ANSWER")])
        terminal.say("Check the other parts.")
        screen = terminal.wait_for("THIRD-ANSWER")

    assert "ctrl+o shows the record" in screen
    assert "result dropped" not in screen
    assert "output 10 line 5" in provider.main[-1].results[-1]
    assert "output 0 line 5" not in provider.main[-1].results[-1]
    assert not provider.rejected
