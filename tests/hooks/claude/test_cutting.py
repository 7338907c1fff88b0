"""When the plugin cuts, and when it leaves the job to the client. Each test reads what the provider received."""

import json
import re
import sys

import pytest

from compact.install.claude import write_plugin
from compact.policies.focus_spans import INSTRUCTIONS
from tests.hooks.sessions import age, configure, cut_id_in, cut_positions, cuts_of, output_of, wait_for_workers, work
from tests.rigs.anthropic import NATIVE_SUMMARY, bash, text, thinking

pytestmark = pytest.mark.slow
CLIFF = {"COMPACT_POLICY": "cliff", "COMPACT_THRESHOLD": "24000"}
LAZY_CLIFF = {"COMPACT_POLICY": "cliff", "COMPACT_THRESHOLD": "900000"}
NO_POLICY = {"COMPACT_POLICY": "none"}


@pytest.fixture
def claude(claude):
    """Without the agent's tools: no test here calls one, and their server takes most of the time of each start."""
    (claude.config / "skills/compact/.mcp.json").unlink()
    return claude


@pytest.fixture(autouse=True)
def nothing_is_rejected(provider):
    yield
    assert [refusal for refusal in provider.rejected if "too long" not in refusal] == []


def uncut_session(claude, steps=8):
    claude.provider.play(*work(claude, range(steps)))
    session = claude.ask("Check the parts.", **NO_POLICY).session
    wait_for_workers(claude.home)
    return session


def threads(turn):
    return [request.thread for request in turn.requests]


def test_slash_compact_runs_the_policy_with_no_model_call(claude):
    session = uncut_session(claude)
    assert claude.ask("/compact", resume=session, **LAZY_CLIFF).requests == []
    assert [cut.state for cut in cuts_of(session)] == ["applied"]

    [request] = claude.ask("Go on.", resume=session, **LAZY_CLIFF).requests
    assert [(cut.id, cut.state, cut.route) for cut in cuts_of(session)] == [(cut_id_in(request), "consumed", "live")]
    assert request.results == [output_of(6), output_of(7)]
    assert request.text.count("Check the parts.") == 1


@pytest.mark.parametrize(("command", "variables"), [("/compact keep the plan", LAZY_CLIFF), ("/compact", NO_POLICY)])
def test_the_native_summary_runs_for_instructions_or_no_policy(claude, command, variables):
    session = uncut_session(claude, 2)
    assert threads(claude.ask(command, resume=session, **variables)) == ["compaction"]
    assert cuts_of(session) == []


def test_a_cut_after_a_native_summary_brings_the_first_request_back(claude, provider):
    session = uncut_session(claude, 2)
    claude.ask("/compact", resume=session, **NO_POLICY)
    provider.play(*work(claude, range(14)))
    requests = claude.ask("Go on.", resume=session, **CLIFF).requests
    assert "Check the parts." not in requests[0].text
    positions = cut_positions(requests)
    assert len(positions) >= 2
    for request in (requests[position] for position in positions):
        assert [request.text.count(words) for words in ("Check the parts.", "Go on.", NATIVE_SUMMARY)] == [1, 1, 1]


@pytest.mark.parametrize("policy", ["cliff", "apec"])
def test_a_fork_of_a_cut_session_keeps_the_users_words_through_its_own_cuts(claude, provider, policy):
    rule, variables = "Never touch vendor/.", CLIFF | {"COMPACT_POLICY": policy}
    session = uncut_session(claude, 2)
    provider.play(*work(claude, range(14)))
    claude.ask(rule, resume=session, **variables)
    wait_for_workers(claude.home)
    provider.play(*work(claude, range(14)))
    turn = claude.ask("Go on.", "--fork-session", resume=session, **variables)
    first, *_, last = (request for request in turn.requests if request.thread == "main")

    assert cut_id_in(first) not in (None, cut_id_in(last))
    # The wiki's brief names the rule too, without the tag, and the parent as the last session.
    text = re.sub(r"The last session here .*", "", last.text)
    assert [text.count(words) for words in ("Check the parts.", f"{rule}\n</user-message>")] == [1, 1]


def test_a_session_begun_by_a_slash_command_keeps_its_task_once(claude, provider):
    (claude.project / ".claude/commands").mkdir(parents=True)
    (claude.project / ".claude/commands/ship.md").write_text("Ship it.\nBuild $ARGUMENTS without new tables.")
    provider.play(*work(claude, range(12)))
    requests = claude.ask("/ship the parser", **CLIFF).requests
    assert len(cut_positions(requests)) >= 2
    assert {request.text.count("Build the parser without new tables.") for request in requests} == {1}
    assert requests[-1].text.count("/ship the parser") == 1


def test_auto_compaction_runs_the_policy(claude, provider):
    provider.play(*work(claude, range(12), lines=400))
    turn = claude.ask("Check the parts.", "--autocompact", "100000", **LAZY_CLIFF)
    assert set(threads(turn)) == {"main"}
    assert len(cut_positions(turn.requests)) == 1


def test_a_prompt_that_is_too_long_is_cut_and_sent_again(claude, provider):
    provider.window_tokens = 32_000
    provider.play(*work(claude, range(13)))
    turn = claude.ask("Check the parts.", **LAZY_CLIFF)
    assert (len(provider.rejected), set(threads(turn)), turn.result["result"]) == (1, {"main"}, "OK.")
    assert len(cut_positions(provider.main)) == 1


def test_the_native_summary_runs_if_our_cut_would_not_make_room(claude, provider):
    configure("[policies.cliff]\nkeep_steps = 7\nmin_gain_share = 0")
    provider.play(*[reply[1:] for reply in work(claude, range(9), lines=400)])
    turn = claude.ask("Check the parts.", "--autocompact", "100000", **LAZY_CLIFF)
    assert threads(turn).count("compaction") == 1
    assert [cut.state for cut in cuts_of(turn.session)] == ["failed"]


def test_a_context_that_refills_at_every_step_does_not_trip_the_thrashing_guard(claude, provider):
    configure("[policies.cliff]\nkeep_steps = 1")
    provider.play(*work(claude, range(16), lines=400))
    turn = claude.ask("Check the parts.", **CLIFF)
    assert turn.result["result"] == "OK."
    assert cut_positions(turn.requests) == [3, 6, 9, 12, 15]


@pytest.mark.parametrize("event_gap_seconds", [0, 0.03])
def test_parallel_calls_stay_with_their_results_through_cuts_and_a_resume(claude, provider, event_gap_seconds):
    provider.event_gap_seconds = event_gap_seconds
    reads = [reply[1] for reply in work(claude, range(12))]
    provider.play(*[[thinking("Two."), text("Both."), *reads[at : at + 2]] for at in range(0, 12, 2)])
    turn = claude.ask("Check the parts.", **CLIFF | {"COMPACT_THRESHOLD": "34000"})
    wait_for_workers(claude.home)
    [resumed] = claude.ask("Go on.", resume=turn.session, **NO_POLICY).requests
    assert cut_positions(turn.requests)
    assert resumed.extends(turn.requests[-1])
    assert set(resumed.results) == {output_of(number) for number in range(6, 12)}


def test_a_headless_run_keeps_its_answer_and_is_cut_at_its_end(claude, provider):
    provider.play(*work(claude, range(5)), [text("A long answer. " * 500)])
    turn = claude.ask("Check the parts.", **CLIFF)
    assert (cut_positions(turn.requests), turn.result["result"]) == ([], "A long answer. " * 500)
    wait_for_workers(claude.home)
    assert [(cut.route, cut.state) for cut in cuts_of(turn.session)] == [("boundary", "applied")]
    assert cut_id_in(claude.ask("Go on.", resume=turn.session, **CLIFF).requests[0])


def test_a_resume_is_cut_only_once_the_cache_is_cold(claude):
    session = uncut_session(claude, 15)
    [warm] = claude.ask("Go on.", resume=session).requests
    wait_for_workers(claude.home)
    age(claude.transcript(session), 3_600)
    [cold] = claude.ask("And again.", resume=session).requests
    [cut] = cuts_of(session)
    assert (cut_id_in(warm), cut_id_in(cold), cut.route) == (None, cut.id, "live")
    assert "cold" in cut.reason
    assert cold.text.count("And again.") == 1


def test_a_cut_that_the_client_never_took_up_is_not_consumed(claude, provider):
    provider.play(*work(claude, range(9)))
    turn = claude.ask("Check the parts.", DISABLE_AUTO_COMPACT="1", **CLIFF)
    wait_for_workers(claude.home)
    assert cut_positions(turn.requests) == []
    assert [cut.state for cut in cuts_of(turn.session)] == ["abandoned", "applied"]
    totals = json.loads(claude.compact("report", "--json").stdout)["totals"]
    assert totals["cut_saving_usd"] <= 0


def test_a_model_with_no_threshold_of_its_own_is_cut_and_the_users_variables_come_back(claude, provider):
    echo = bash("echo $CLAUDE_AUTOCOMPACT_PCT_OVERRIDE,$CLAUDE_CODE_AUTO_COMPACT_WINDOW")
    provider.play(*work(claude, range(11)), [echo])
    variables = CLIFF | {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "80", "COMPACT_THRESHOLD": "32000"}
    turn = claude.ask("Check the parts.", "--model", "claude-sonnet-4-5", **variables)
    assert cut_positions(turn.requests)
    assert turn.requests[-1].results[-1].split()[0] == "80,"


def test_a_live_cut_after_a_boundary_cut_counts_no_call_twice(claude, provider):
    session = uncut_session(claude)
    claude.compact("apply", session, "--policy", "cliff", "--force")
    configure("[policies.cliff]\nkeep_steps = 3\nmin_gain_share = 0")
    claude.ask("Go on.", resume=session, **NO_POLICY)
    claude.ask("/compact", resume=session, **LAZY_CLIFF)
    claude.ask("And on.", resume=session, **NO_POLICY)
    assert [(cut.route, cut.state) for cut in cuts_of(session)] == [("boundary", "consumed"), ("live", "consumed")]
    totals = json.loads(claude.compact("report", "--json").stdout)["totals"]
    assert (totals["calls"], totals["calls_without_usage"]) == (len(provider.requests), 0)


def test_a_live_cut_can_be_undone(claude, provider):
    provider.play(*work(claude, range(7)))
    session = claude.ask("Check the parts.", **CLIFF).session
    wait_for_workers(claude.home)
    assert claude.compact("undo", session).returncode == 0
    [request] = claude.ask("Go on.", resume=session, **CLIFF).requests
    assert (cut_id_in(request), request.results) == (None, [output_of(number) for number in range(7)])


def test_behind_our_proxy_only_the_proxy_cuts(claude, provider):
    provider.play(*work(claude, range(14)))
    client = [claude.binary, "-p", "Check the parts.", "--output-format", "json", "--allowedTools", "Bash"]
    session = json.loads(claude.compact("run", "--", *client, **CLIFF).stdout)["session_id"]
    wait_for_workers(claude.home)
    assert cut_positions(provider.main)
    # The last cut is carried over to the transcript when the command ends.
    *made, carried = (cut.route for cut in cuts_of(session))
    assert (set(made), carried) == ({"proxy"}, "boundary")


def test_under_the_threshold_the_steps_start_no_python(bare_claude, provider, tmp_path):
    plugin, log = write_plugin(tmp_path / "plugin"), tmp_path / "events"
    logging = ["sh", "-c", f'echo "$3" >> {log}; exec {sys.executable} -m compact "$@"', "sh"]
    (plugin / "hooks/program.js").write_text(f"export const COMMAND = {logging}\nexport const ENVIRONMENT = {{}}")
    provider.play(*work(bare_claude, range(12), lines=5))
    turn = bare_claude.ask("Check the parts.", "--plugin-dir", plugin)
    assert log.read_text().split() == ["notes", "review"]
    assert INSTRUCTIONS not in turn.requests[0].text
    assert not any("focus" in name for name in turn.requests[0].tools)
