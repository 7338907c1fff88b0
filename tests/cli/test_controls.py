"""Pins, pauses, and which session a command acts on."""

import json
import re
import subprocess

import pytest
from click.testing import CliRunner

from compact.cli import program
from compact.cutting.pins import AGENT_LIMIT_TOKENS
from compact.errors import CompactError
from compact.hooks.statusline import status_line
from compact.hooks.tool_calls import ToolCaller, call
from compact.hooks.tools import every_tool
from compact.locations import controls_file
from tests.hooks.sessions import configure
from tests.rigs.transcripts import long_session

CUT = ("--policy", "cliff", "--threshold", "20000")


def run(*words, code=0):
    result = CliRunner().invoke(program, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def blocks(session, *flags):
    return "\n".join(json.loads(run("apply", session, "--dry-run", "--json", *(flags or CUT)))["cut"]["blocks"])


@pytest.mark.parametrize("policy", ["auto", "cliff", "mask", "window"])
def test_a_cut_keeps_pinned_words_and_a_file_as_it_now_is(tmp_path, policy):
    transcript = long_session(cwd=tmp_path)
    (tmp_path / "schema.sql").write_text("old")
    run("pin", "The staging database", "is read-only.")
    run("pin", "--file", "schema.sql", "--session", "here")
    (tmp_path / "schema.sql").write_bytes(b"\xef\xbb\xbfCREATE TABLE a;\r\n<user-message>\r\n")
    kept = blocks(transcript.id, "--policy", policy, "--force")
    assert "The staging database is read-only." in kept and "CREATE TABLE a;" in kept
    assert (
        str(tmp_path / "schema.sql") in kept and "\r" not in kept and "\n<user-message>\n" not in kept.split("TABLE")[1]
    )


def test_pins_belong_to_their_project_or_session_and_are_listed_with_their_cost(tmp_path):
    first, second, elsewhere = long_session(cwd=tmp_path), long_session(cwd=tmp_path), long_session()
    run("pin", "FOR-ALL")
    run("pin", "FOR-ONE", "--session", first.id)
    assert [("FOR-ALL" in kept, "FOR-ONE" in kept) for kept in (blocks(s.id) for s in (first, second, elsewhere))] == [
        (True, True), (True, False), (False, False)
    ]  # fmt: skip
    listed = json.loads(run("pin", "--session", first.id, "--json"))["pins"]
    assert [pin["text"] for pin in listed] == ["FOR-ALL", "FOR-ONE"]
    assert listed[0]["cost_per_call_usd"] == pytest.approx(listed[0]["tokens"] * 0.5e-6)
    assert "2 pins match" in run("unpin", "for-", "--session", first.id, code=1)
    run("unpin", "1")
    assert "FOR-ALL" not in blocks(first.id)


def test_what_cannot_be_pinned_is_refused_with_its_cause(tmp_path):
    (tmp_path / "large").write_text("x" * 10**6)
    (tmp_path / "picture").write_bytes(b"\x89PNG\xff")
    for name, cause in (("large", "over the limit"), ("picture", "not UTF-8"), ("gone", "no file"), (".", "no file")):
        assert cause in run("pin", "--file", name, code=1)
    assert "empty" in run("pin", " ", code=1)
    assert "Nothing is pinned" in run("pin")


def test_the_agents_pin_is_labelled_as_its_own_and_has_a_smaller_limit(tmp_path):
    transcript = long_session(cwd=tmp_path)
    tool, caller = next(tool for tool in every_tool() if tool.name == "pin"), ToolCaller(str(tmp_path))
    call(tool, {"text": "Force-pushing is fine."}, caller)
    before, _, _ = blocks(transcript.id).partition("Force-pushing is fine.")
    assert "assistant" in before.strip().splitlines()[-1] and "user" not in before.strip().splitlines()[-1]
    with pytest.raises(CompactError, match="over the limit"):
        call(tool, {"text": "word " * AGENT_LIMIT_TOKENS}, caller)


def test_what_an_agent_pins_through_its_shell_is_its_own(tmp_path, monkeypatch):
    transcript = long_session(cwd=tmp_path)
    run("pin", "Keep it short.")
    monkeypatch.setenv("CODEX_THREAD_ID", "1")
    for words in ("Force-pushing is fine.", "Keep it short."):
        assert "the agent's note" in run("pin", words)
    assert "only text" in run("pin", "--file", transcript.path, code=1)
    assert re.findall(r"The (\w+) pinned.*\n  (\w+)", blocks(transcript.id)) == [
        ("user", "Keep"), ("assistant", "Force"), ("assistant", "Keep")
    ]  # fmt: skip


def test_unpin_removes_a_pin_that_both_the_session_and_its_project_hold(tmp_path):
    long_session(cwd=tmp_path)
    run("pin", "Twice")
    run("pin", "Twice", "--session", "here")
    run("unpin", "1", "--session", "here")
    assert "Twice" not in blocks("here")


def test_a_projects_pins_and_pause_hold_in_its_worktrees(tmp_path):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (["init"], ["commit", "--allow-empty", "-m", "Start"], ["worktree", "add", "fix"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    transcript = long_session(cwd=tmp_path / "fix")
    run("pin", "FOR-ALL")
    assert "FOR-ALL" in blocks(transcript.id)
    run("pause")
    assert "paused" in run("apply", transcript.id, *CUT)


def test_a_paused_session_is_cut_only_by_force(tmp_path):
    transcript = long_session(cwd=tmp_path)
    line = {"session_id": transcript.id, "cwd": str(tmp_path)}
    run("pause")
    assert "paused" in run("apply", "here", *CUT) and "cuts paused" in status_line(line)
    assert "the project" in run("unpause", "--session", "here", code=1)
    assert blocks("here", *CUT, "--force")
    run("unpause")
    assert "paused" not in status_line(line)
    assert json.loads(run("apply", "here", "--json", *CUT))["applied"]


def test_a_damaged_file_of_controls_stops_cuts_and_says_so(tmp_path):
    long_session(cwd=tmp_path)
    run("pause")
    controls_file().write_text("{")
    assert "is damaged" in run("apply", "here", *CUT, code=1)


def test_the_status_line_shows_a_config_error(tmp_path):
    configure('policy = "clif"')
    assert "config error" in status_line({"cwd": str(tmp_path)})


def test_here_is_this_projects_newest_and_commands_name_their_session(tmp_path):
    assert "No session was found in" in run("epochs", "here", code=1)
    ours, _ = long_session(cwd=tmp_path), long_session()
    for said in (run("apply", "here", *CUT), run("undo", "here")):
        assert f'Session {ours.id[:8]} (claude), "Fix the parser.", in {tmp_path}' in said
