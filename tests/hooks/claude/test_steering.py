"""Pins, pauses, undo, a change of model and a provider's refusal, with the real client."""

import pytest

from compact.cutting.controls import load_controls
from tests.hooks.sessions import configure, cut_id_in, cut_positions, cuts_of, wait_for_workers, work
from tests.rigs.anthropic import bash, blocks, text, thinking
from tests.rigs.claude_terminal import Terminal

CLIFF = 'policy = "cliff"\nthreshold_tokens = 24000\n'
EDITION = "The schema is at edition"


def refusing_cuts(request):
    return "Computer says no." if cut_id_in(request) else None


def needing_thinking(request):
    answers = [{block["type"] for block in blocks(m)} for m in request.body["messages"] if m["role"] == "assistant"]
    if any("tool_use" in kinds and "thinking" not in kinds for kinds in answers):
        return "The `content[].thinking` in the thinking mode must be passed back to the API."
    return None


def has_thinking(request):
    return b'"signature"' in request.raw


def test_pause_unpause_and_undo_in_the_interactive_client(claude, provider):
    def turn(*steps):
        word = f"ANSWER-{len(provider.main)}"
        provider.play(*work(claude, steps), [text(word)])
        terminal.say(f"Prompt {len(provider.main)}.")
        terminal.wait_for(word)
        terminal.wait_until_idle()
        return provider.main[-1]

    configure(CLIFF)
    with Terminal(claude) as terminal:
        terminal.say("/compact:pause")
        terminal.wait_for("Cutting is paused")
        terminal.say("/compact:pin Tabs only.")
        terminal.wait_for("Pinned for session")
        assert not provider.requests
        assert not cut_id_in(turn(*range(7)))

        terminal.say("/compact:unpause")
        terminal.wait_for("Cutting is on again")
        assert cut_id_in(turn(7)) and cut_positions(provider.main) == [8] and "Tabs only." in provider.main[8].text
        terminal.wait_for("1 pin and the last")
        terminal.say("/compact:kept")
        terminal.wait_for("To read all of it: compact recall")

        terminal.say("/compact:undo")
        terminal.wait_for("The context is back")
        last = turn()
    assert not cut_id_in(last) and len(last.results) == 8 and not provider.rejected
    assert [last.text.count(f"Prompt {number}.") for number in (0, 8, 10)] == [1, 1, 1]
    [transcript] = claude.config.glob("projects/*/*.jsonl")
    assert cuts_of(transcript.stem)[0].state == "undone"


@pytest.mark.parametrize("stopped_by", ["config", "pause"])
def test_cutting_starts_again_at_the_next_call_of_a_running_turn(claude, provider, stopped_by):
    def start_again(request):
        configure(CLIFF) if stopped_by == "config" else claude.compact("unpause")
        return steps[7]

    configure('policy = "none"' if stopped_by == "config" else CLIFF)
    if stopped_by == "pause":
        claude.compact("pause")
    steps = work(claude, range(9))
    provider.play(*steps[:7], start_again, steps[8])
    claude.ask("Check the parts.")
    assert cut_positions(provider.main) == [8]


@pytest.mark.parametrize("route", ["live", "boundary", "proxy"])
def test_a_pinned_file_outlasts_five_cuts_as_it_then_is(request, provider, home, route):
    def step(number):
        return [bash(f"seq {number}0000 {number}1500; echo {EDITION} $(({number}*1001)) > schema.txt")]

    claude = request.getfixturevalue("claude" if route == "live" else "bare_claude")
    configure(CLIFF)
    (claude.project / "schema.txt").write_text("Nothing yet.")
    claude.compact("pin", "--file", "schema.txt")
    if route == "boundary":
        session = None
        for first in range(1, 19, 3):
            provider.play(*map(step, range(first, first + 3)), [text("Done.")])
            session = claude.ask("Go on.", resume=session).session
            claude.compact("apply", session, "--force")
    else:
        provider.play(*map(step, range(1, 23)))
        ask = [claude.binary, "-p", "Go on.", "--allowedTools", "Bash"]
        claude.run(*ask) if route == "live" else claude.compact("run", "--", *ask)
    positions = cut_positions(provider.main)
    assert len(positions) >= 5 and not provider.rejected
    for position in positions:
        steps_made = sum(earlier.reply["stop_reason"] == "tool_use" for earlier in provider.main[:position])
        sent = provider.main[position].text
        assert sent.count("The user pinned the file") == 1 and f"{EDITION} {steps_made * 1001}" in sent


def test_a_refused_cut_is_left_out_and_the_turn_goes_on(claude, provider, home):
    configure(CLIFF)
    provider.refuse = refusing_cuts
    provider.play(*work(claude, range(9)), [text("THE-ANSWER")])
    turn = claude.ask("Check the parts.")
    assert turn.result["result"] == "THE-ANSWER" and provider.rejected == ["Computer says no."]
    assert [len(request.results) for request in provider.main] == [*range(10)]
    assert cut_positions(provider.main) == []
    wait_for_workers(home)
    [request] = claude.ask("Go on.", resume=turn.session).requests
    assert len(request.results) == 9 and not request.refusal
    assert [(cut.state, cut.was_consumed) for cut in cuts_of(turn.session)] == [("undone", False)]


@pytest.mark.parametrize("limit", [[], ["--max-turns", "4"]], ids=["after an answer", "mid-turn, with other tools"])
def test_the_first_call_of_a_process_goes_on_without_a_refused_cut(claude, provider, home, limit):
    provider.play(*work(claude, range(4), lines=200))
    session = claude.ask("Check the parts.", *limit, COMPACT_POLICY="none").session
    wait_for_workers(home)
    configure(f"{CLIFF}policies.cliff.keep_steps = 1")
    provider.refuse = refusing_cuts
    provider.play(*work(claude, [4]), [text("THE-ANSWER")])
    other_tools = ["--disallowedTools", "Write"] if limit else []
    assert claude.ask("And now?", *other_tools, resume=session).result["result"] == "THE-ANSWER"
    assert provider.rejected.count("Computer says no.") == 1 and load_controls().refusals
    assert not other_tools or "signature" in provider.rejected[-1]
    last = provider.main[-1]
    assert len(last.results) == 5 and last.text.count("And now?") == 1 and "detailed summary" not in last.text


def test_a_refused_boundary_cut_is_taken_back_in_the_interactive_client(claude, provider, home):
    provider.play(*work(claude, range(6)))
    session = claude.ask("Check the parts.").session
    wait_for_workers(home)
    claude.compact("apply", session, "--force", "--policy", "cliff")
    provider.refuse = refusing_cuts
    with Terminal(claude, "--resume", session) as terminal:
        terminal.say("And now?")
        terminal.wait_for("Tell the agent to go on.")
        provider.play([text("THE-ANSWER")])
        terminal.say("Once more.")
        terminal.wait_for("THE-ANSWER")
    assert len(provider.main[-1].results) == 6 and "And now?" in provider.main[-1].text


def test_an_error_that_the_uncut_request_gets_too_is_not_blamed_on_the_cut(claude, provider, home):
    configure(CLIFF)
    provider.refuse = lambda request: any(map(cut_id_in, [*provider.requests, request])) and "Credit balance is too low"
    provider.play(*work(claude, range(9)))
    session = claude.ask("Check the parts.").session
    wait_for_workers(home)
    assert [cut.state for cut in cuts_of(session)] == ["applied"] and not load_controls().refusals


def test_a_model_that_needs_its_thinking_keeps_it_live_and_at_a_boundary(claude, provider, home):
    configure(CLIFF)
    provider.refuse = needing_thinking
    provider.play(*work(claude, range(8)), [thinking("Enough."), text("Done.")])
    session = claude.ask("Check the parts.", ANTHROPIC_MODEL="deepseek-v4-pro").session
    provider.play(*work(claude, range(4)))
    claude.ask("More.", resume=session, ANTHROPIC_MODEL="deepseek-v4-pro", COMPACT_POLICY="none")
    wait_for_workers(home)
    claude.compact("apply", session, "--force")
    claude.ask("Go on.", resume=session, ANTHROPIC_MODEL="deepseek-v4-pro")
    assert [cut.route for cut in cuts_of(session) if cut.was_consumed] == ["live", "boundary"]
    assert not provider.rejected and all(has_thinking(provider.main[at]) for at in cut_positions(provider.main))


def test_a_switch_of_model_is_cut_before_its_first_call(claude, provider):
    provider.play(*work(claude, range(5), lines=450), *work(claude, [5], lines=1), [thinking("Enough."), text("Done.")])
    with claude.streaming() as stream:
        stream.ask("Check the parts.")
        stream.ask("Go on.")
        stream.ask("/model deepseek-v4-pro")
        stream.ask("Go on again.")
    *_, before, after = provider.main
    assert (before.body["model"], after.body["model"]) == ("claude-opus-5-5", "deepseek-v4-pro")
    assert not cut_id_in(before) and cut_id_in(after) and not provider.rejected


def test_an_error_from_before_a_cut_is_not_blamed_on_it(bare_claude, provider):
    provider.play(*work(bare_claude, range(6)))
    session = bare_claude.ask("Check the parts.").session
    provider.refuse = lambda request: "Computer says no."
    bare_claude.ask("Go on.", resume=session)
    for _ in range(2):
        bare_claude.compact("apply", session, "--force", "--policy", "cliff")
    assert [cut.state for cut in cuts_of(session)] == ["applied"]
